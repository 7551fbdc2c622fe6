// The fields of a KubeletConfiguration, as of Kubernetes 1.37. Talos decodes the user's strictly.
import { isMap } from '../tree.js';
import { words } from './refused.js';

const DURATION = /^[-+]?(0|((\d+\.?\d*|\.\d+)(ns|us|µs|ms|s|m|h))+)$/;
const isText = (value: unknown): value is string => typeof value === 'string';
const mapOf =
  (holds: (value: unknown) => boolean) =>
  (value: unknown): boolean =>
    isMap(value) && Object.values(value).every((it) => it === null || holds(it));

export interface FieldType {
  /** Completes "Write ...". */
  title: string;
  holds(value: unknown): boolean;
}

const TYPES: [title: string, holds: FieldType['holds'], names: string][] = [
  [
    'true or false, with no quotes',
    (value) => typeof value === 'boolean',
    `enableServer rotateCertificates serverTLSBootstrap enableDebuggingHandlers enableContentionProfiling cgroupsPerQOS
    singleProcessOOMKill runOnce cpuCFSQuota serializeImagePulls mergeDefaultEvictionSettings failSwapOn failCgroupV1
    enableControllerAttachDetach protectKernelDefaults makeIPTablesUtilChains kernelMemcgNotification seccompDefault
    enableSystemLogHandler enableSystemLogQuery enableProfilingHandler enableDebugFlagsHandler registerNode
    localStorageCapacityIsolation`,
  ],
  [
    'a number, with no quotes',
    (value) => typeof value === 'number',
    `port readOnlyPort registryPullQPS registryBurst eventRecordQPS eventBurst healthzPort oomScoreAdj maxPods
    nodeLeaseDurationSeconds imageGCHighThresholdPercent imageGCLowThresholdPercent podPidsLimit nodeStatusMaxImages
    maxOpenFiles kubeAPIQPS kubeAPIBurst maxParallelImagePulls evictionMaxPodGracePeriod podsPerCore iptablesDropBit
    iptablesMasqueradeBit containerLogMaxFiles containerLogMaxWorkers memoryThrottlingFactor`,
  ],
  [
    'text, in quotes',
    isText,
    `apiVersion kind staticPodPath podLogsDir staticPodURL address tlsCertFile tlsPrivateKeyFile tlsMinVersion podCIDR
    imagePullCredentialsVerificationPolicy healthzBindAddress clusterDomain kubeletCgroups systemCgroups cgroupRoot
    cgroupDriver cpuManagerPolicy memoryManagerPolicy topologyManagerPolicy topologyManagerScope hairpinMode resolvConf
    contentType containerLogMaxSize configMapAndSecretChangeDetectionStrategy reservedSystemCPUs volumePluginDir
    showHiddenMetricsForVersion systemReservedCgroup kubeReservedCgroup providerID memoryReservationPolicy
    containerRuntimeEndpoint imageServiceEndpoint`,
  ],
  [
    'a duration in h, m or s, such as 168h',
    (value) => isText(value) && DURATION.test(value),
    `syncFrequency fileCheckFrequency httpCheckFrequency streamingConnectionIdleTimeout nodeStatusUpdateFrequency
    nodeStatusReportFrequency imageMinimumGCAge imageMaximumGCAge volumeStatsAggPeriod cpuManagerReconcilePeriod
    runtimeRequestTimeout cpuCFSQuotaPeriod evictionPressureTransitionPeriod containerLogMonitorInterval
    shutdownGracePeriod shutdownGracePeriodCriticalPods`,
  ],
  [
    'a list',
    Array.isArray,
    `tlsCipherSuites tlsCurvePreferences preloadedImagesVerificationAllowlist clusterDNS enforceNodeAllocatable
    allowedUnsafeSysctls shutdownGracePeriodByPodPriority reservedMemory registerWithTaints`,
  ],
  [
    'a map with each value in quotes',
    mapOf(isText),
    `cpuManagerPolicyOptions topologyManagerPolicyOptions qosReserved evictionHard evictionSoft evictionSoftGracePeriod
    evictionMinimumReclaim systemReserved kubeReserved defaultPodSysctls`,
  ],
  ['a map of true or false, with no quotes', mapOf((value) => typeof value === 'boolean'), 'featureGates'],
  [
    'a map',
    isMap,
    'staticPodURLHeader authentication authorization memorySwap logging crashLoopBackOff tracing userNamespaces',
  ],
];

export const KUBELET_FIELDS = new Map<string, FieldType>(
  TYPES.flatMap(([title, holds, names]) => words(names).map((name) => [name, { title, holds }] as const)),
);

/** The newest minor version of Talos whose fields are all here. */
export const FIELDS_OF_TALOS = 14;

const SECONDS: Record<string, number> = { ns: 1e-9, us: 1e-6, µs: 1e-6, ms: 1e-3, s: 1, m: 60, h: 3600 };

/** Of a duration as Go writes it. NaN for other text. */
export function secondsOf(text: string): number {
  if (!DURATION.test(text)) return NaN;
  const parts = [...text.matchAll(/([\d.]+)([a-zµ]+)/g)];
  return parts.reduce((sum, [, count, unit = '']) => sum + Number(count) * (SECONDS[unit] ?? NaN), 0);
}
