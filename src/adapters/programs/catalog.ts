/** As Go names them. */
export interface Platform {
  os: string;
  arch: string;
}

/** A file that its makers publish, and where they publish its checksum. */
export interface Release {
  url: string;
  checksumsUrl: string;
}

export interface Program {
  name: string;
  version: string;
  /** Absent where conda-forge lacks this version. */
  condaPackage?: string;
  /** What conda-forge's build takes once it is unpacked. */
  megabytes?: number;
  release(platform: Platform): Release;
}

type Locate = (version: string, platform: Platform) => Release;

function within(folder: string, file: string, checksums: string): Release {
  return { url: `${folder}/${file}`, checksumsUrl: `${folder}/${checksums}` };
}

function github(repository: string, version: string, file: string, checksums: string): Release {
  return within(`https://github.com/${repository}/releases/download/v${version}`, file, checksums);
}

// age publishes no checksum file, so the digest comes from the description of its release.
const age: Locate = (v, { os, arch }) => ({
  url: `https://github.com/FiloSottile/age/releases/download/v${v}/age-v${v}-${os}-${arch}.tar.gz`,
  checksumsUrl: `https://api.github.com/repos/FiloSottile/age/releases/tags/v${v}`,
});

const pin = (condaPackage: string, version: string, locate: Locate): Omit<Program, 'name'> => ({
  condaPackage,
  version,
  release: (platform) => locate(version, platform),
});

const PINS = {
  temporal: pin('temporalio-cli', '1.7.0', (v, { os, arch }) =>
    github('temporalio/cli', v, `temporal_cli_${v}_${os}_${arch}.tar.gz`, 'checksums.txt'),
  ),
  talosctl: pin('talosctl', '1.12.6', (v, { os, arch }) =>
    github('siderolabs/talos', v, `talosctl-${os}-${arch}`, 'sha256sum.txt'),
  ),
  vault: pin('vault', '2.0.1', (v, { os, arch }) =>
    within(`https://releases.hashicorp.com/vault/${v}`, `vault_${v}_${os}_${arch}.zip`, `vault_${v}_SHA256SUMS`),
  ),
  helm: pin('kubernetes-helm', '4.2.0', (v, { os, arch }) =>
    within('https://get.helm.sh', `helm-v${v}-${os}-${arch}.tar.gz`, `helm-v${v}-${os}-${arch}.tar.gz.sha256sum`),
  ),
  sops: pin('go-sops', '3.13.1', (v, { os, arch }) =>
    github('getsops/sops', v, `sops-v${v}.${os}.${arch}`, `sops-v${v}.checksums.txt`),
  ),
  age: pin('age', '1.3.1', age),
  'age-keygen': pin('age', '1.3.1', age),
  caddy: pin('caddy', '2.11.2', (v, { os, arch }) => {
    const file = `caddy_${v}_${os === 'darwin' ? 'mac' : os}_${arch}.tar.gz`;
    return github('caddyserver/caddy', v, file, `caddy_${v}_checksums.txt`);
  }),
  'docker-compose': pin('docker-compose', '5.5.1', (v, { os, arch }) =>
    github('docker/compose', v, `docker-compose-${os}-${arch === 'arm64' ? 'aarch64' : 'x86_64'}`, 'checksums.txt'),
  ),
  'kube-apiserver': pin('kubernetes-server', '1.34.3', (v, { os, arch }) =>
    within(`https://dl.k8s.io/release/v${v}/bin/${os}/${arch}`, 'kube-apiserver', 'kube-apiserver.sha256'),
  ),
  kubectl: pin('kubernetes-client', '1.34.3', (v, { os, arch }) =>
    within(`https://dl.k8s.io/release/v${v}/bin/${os}/${arch}`, 'kubectl', 'kubectl.sha256'),
  ),
  // The tests' S3 server. Its makers publish only an MD5 beside the file, so the digest is the release's own.
  weed: pin('seaweedfs', '4.18', (v, { os, arch }) => ({
    url: `https://github.com/seaweedfs/seaweedfs/releases/download/${v}/${os}_${arch}.tar.gz`,
    checksumsUrl: `https://api.github.com/repos/seaweedfs/seaweedfs/releases/tags/${v}`,
  })),
  etcd: pin('etcd', '3.4.16', (v, { os, arch }) =>
    github('etcd-io/etcd', v, `etcd-v${v}-${os}-${arch}.${os === 'linux' ? 'tar.gz' : 'zip'}`, 'SHA256SUMS'),
  ),
};

export type ProgramName = keyof typeof PINS;
export const PROGRAM_NAMES = Object.keys(PINS) as ProgramName[];

const MEGABYTES: Partial<Record<ProgramName, number>> = { temporal: 590, talosctl: 110, helm: 65, sops: 80 };

export function pinnedProgram(name: ProgramName): Program {
  return { name, ...PINS[name], megabytes: MEGABYTES[name] };
}

export function thisPlatform(): Platform {
  return { os: process.platform, arch: process.arch === 'x64' ? 'amd64' : process.arch };
}
