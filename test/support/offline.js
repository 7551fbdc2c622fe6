/** The settings under which the product calls no host of the internet by itself. */
export const OFFLINE = {
  // Or a run that names a newer Talos fetches its talosctl.
  FIRSTBOOT_TALOS_RELEASES: 'file:///no-releases',
  FIRSTBOOT_IMAGE_FACTORY: 'none',
};
