// What each minor version of Kubernetes has dropped. 1.30 is the oldest that a supported Talos takes, so its entry has
// the earlier ones too. Up to 1.34 this is what the released programs refuse. Later entries are from Kubernetes's source
// and release notes, and from the tables that Gardener and talosctl keep.
import type { Component } from '../config-settings.js';

/** Names with spaces between them, by minor version. */
export type ByMinor = Record<number, string>;

const LOG_FLAGS = `add-dir-header alsologtostderr log-backtrace-at log-dir log-file log-file-max-size logtostderr one-output
  skip-headers skip-log-headers stderrthreshold`;

export const REMOVED_FLAGS: Partial<Record<Component, ByMinor>> = {
  kubelet: {
    30: `${LOG_FLAGS} azure-container-registry-config cni-bin-dir cni-cache-dir cni-conf-dir docker docker-endpoint
      docker-env-metadata-whitelist docker-only docker-root docker-tls docker-tls-ca docker-tls-cert
      docker-tls-key dynamic-config-dir experimental-bootstrap-kubeconfig
      experimental-check-node-capabilities-before-mount experimental-kernel-memcg-notification
      experimental-logging-sanitization image-pull-progress-deadline master-service-namespace network-plugin
      network-plugin-mtu non-masquerade-cidr redirect-container-streaming seccomp-profile-root`,
    31: `iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes`,
    34: `cloud-config register-schedulable`,
    35: `pod-infra-container-image`,
    37: `application-metrics-count-limit boot-id-file container-hints containerd containerd-namespace
      enable-load-reader event-storage-age-limit event-storage-event-limit global-housekeeping-interval
      log-cadvisor-usage machine-id-file storage-driver-buffer-duration storage-driver-db storage-driver-host
      storage-driver-password storage-driver-secure storage-driver-table storage-driver-user`,
  },
  'kube-apiserver': {
    30: `${LOG_FLAGS} experimental-logging-sanitization identity-lease-duration-seconds
      identity-lease-renew-interval-seconds insecure-bind-address insecure-port master-service-namespace
      service-account-api-audiences`,
    31: `cloud-provider-gce-l7lb-src-cidrs cloud-provider-gce-lb-src-cidrs`,
    33: `cloud-config cloud-provider`,
  },
  'kube-controller-manager': {
    30: `${LOG_FLAGS} address deleting-pods-burst deleting-pods-qps deployment-controller-sync-period
      enable-taint-manager experimental-logging-sanitization pod-eviction-timeout port register-retry-count`,
    31: `cloud-provider-gce-lb-src-cidrs horizontal-pod-autoscaler-downscale-delay
      horizontal-pod-autoscaler-upscale-delay volume-host-allow-local-loopback volume-host-cidr-denylist`,
  },
  'kube-scheduler': {
    30: `${LOG_FLAGS} address algorithm-provider experimental-logging-sanitization hard-pod-affinity-symmetric-weight
      lock-object-name lock-object-namespace policy-config-file policy-configmap policy-configmap-namespace port
      scheduler-name use-legacy-policy-config`,
  },
  'kube-proxy': {
    30: `${LOG_FLAGS} udp-timeout`,
    31: `proxy-port-range`,
  },
};

export const REMOVED_PLUGINS: ByMinor = { 30: 'PodSecurityPolicy SecurityContextDeny', 31: 'PersistentVolumeLabel' };

export const REMOVED_GATES: ByMinor = {
  30: `AdvancedAuditing CSIInlineVolume CSIMigration CSIMigrationAWS CSIMigrationAzureDisk CSIMigrationAzureFile
    CSIMigrationGCE CSIMigrationOpenStack CSIMigrationvSphere CSIStorageCapacity CSRDuration
    ControllerManagerLeaderMigration CronJobTimeZone DaemonSetUpdateSurge DefaultPodTopologySpread
    DelegateFSGroupToCSIDriver DevicePlugins DisableAcceleratorUsageMetrics DownwardAPIHugePages DryRun
    DynamicKubeletConfig EndpointSliceTerminatingCondition EphemeralContainers ExpandCSIVolumes
    ExpandInUsePersistentVolumes ExpandPersistentVolumes ExpandedDNSConfig ExperimentalHostUserNamespaceDefaulting
    GRPCContainerProbe IPTablesOwnershipCleanup IPv6DualStack IdentifyPodOS IndexedJob
    JobMutableNodeSchedulingDirectives JobTrackingWithFinalizers KubeletCredentialProviders KubeletPodResources
    KubeletPodResourcesGetAllocatable LegacyServiceAccountTokenNoAutoGeneration LocalStorageCapacityIsolation
    MinimizeIPTablesRestore MixedProtocolLBService MultiCIDRRangeAllocator NetworkPolicyEndPort
    NetworkPolicyStatus NonPreemptingPriority OpenAPIV3 PodAffinityNamespaceSelector PodHasNetworkCondition
    PodOverhead PodSecurity PreferNominatedNode ProbeTerminationGracePeriod ProxyTerminatingEndpoints
    RemoveSelfLink RetroactiveDefaultStorageClass SeccompDefault SecurityContextDeny ServiceIPStaticSubrange
    ServiceInternalTrafficPolicy ServiceLBNodePortControl ServiceLoadBalancerClass StatefulSetMinReadySeconds
    SuspendJob TTLAfterFinished TopologyManager UserNamespacesStatelessPodsSupport WindowsHostProcessContainers`,
  31: `APIPriorityAndFairness CSIMigrationRBD CSINodeExpandSecret ConsistentHTTPGetHandlers
    CustomResourceValidationExpressions DefaultHostNetworkHostPortsInPodTemplates InTreePluginAWSUnregister
    InTreePluginAzureDiskUnregister InTreePluginAzureFileUnregister InTreePluginGCEUnregister
    InTreePluginOpenStackUnregister InTreePluginRBDUnregister InTreePluginvSphereUnregister JobReadyPods
    ReadWriteOncePod ServiceNodePortStaticSubrange SkipReadOnlyValidationGCE`,
  32: `CloudDualStackNodeIPs DRAControlPlaneController HPAContainerMetrics KMSv2 KMSv2KDF
    LegacyServiceAccountTokenCleanUp MinDomainsInPodTopologySpread NewVolumeManagerReconstruction
    NodeOutOfServiceVolumeDetach PodHostIPs ServerSideApply ServerSideFieldValidation StableLoadBalancerNodeSet
    ValidatingAdmissionPolicy ZeroLimitedNominalConcurrencyShares`,
  33: `APIListChunking AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint AppArmor AppArmorFields CPUManager
    DisableCloudProviders DisableKubeletCloudCredentialProviders EfficientWatchResumption JobPodFailurePolicy
    KubeProxyDrainingTerminatingNodes PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime
    RemainingItemCount VolumeCapacityPriority WatchBookmark`,
  34: `DevicePluginCDIDevices ElasticIndexedJob LegacySidecarContainers PodDisruptionConditions
    StatefulSetStartOrdinal`,
  35: `AllowServiceLBStatusOnNonLB ComponentSLIs CronJobsScheduledAnnotation LoadBalancerIPMode PodIndexLabel
    ProbeHostPodSecurityStandards SizeMemoryBackedVolumes StatefulSetAutoDeletePVC StrictCostEnforcementForVAP
    StrictCostEnforcementForWebhooks UserNamespacesPodSecurityStandards`,
  36: `CSIMigrationPortworx HonorPVReclaimPolicy InPlacePodVerticalScalingAllocatedStatus
    InTreePluginPortworxUnregister MemoryManager ServiceTrafficDistribution StructuredAuthorizationConfiguration
    TopologyAwareHints WatchFromStorageWithoutResourceVersion`,
  37: `APIServerTracing AnonymousAuthConfigurableEndpoints AnyVolumeDataSource AuthorizeNodeWithSelectors
    AuthorizeWithSelectors BtreeWatchCache ConsistentListFromCache GangScheduling JobBackoffLimitPerIndex
    JobPodReplacementPolicy JobSuccessPolicy LogarithmicScaleDown OrderedNamespaceDeletion PodLifecycleSleepAction
    PodLifecycleSleepActionAllowZero PreventStaticPodAPIReferences RelaxedDNSSearchValidation
    ResilientWatchCacheInitialization RetryGenerateName SchedulerQueueingHints SidecarContainers
    StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf StructuredAuthenticationConfiguration
    WorkloadAwarePreemption`,
};

/** Each can only be true from that version on, unless it says otherwise. */
export const LOCKED_GATES: ByMinor = {
  30: `APIListChunking APIPriorityAndFairness AdmissionWebhookMatchConditions AggregatedDiscoveryEndpoint CPUManager
    CSINodeExpandSecret CloudDualStackNodeIPs ConsistentHTTPGetHandlers CustomResourceValidationExpressions
    EfficientWatchResumption HPAContainerMetrics JobReadyPods KMSv2 KMSv2KDF LegacyServiceAccountTokenCleanUp
    MinDomainsInPodTopologySpread NewVolumeManagerReconstruction NodeOutOfServiceVolumeDetach PodHostIPs
    PodSchedulingReadiness ReadWriteOncePod RemainingItemCount ServerSideApply ServerSideFieldValidation
    ServiceNodePortStaticSubrange StableLoadBalancerNodeSet ValidatingAdmissionPolicy WatchBookmark
    ZeroLimitedNominalConcurrencyShares`,
  31: `AppArmor AppArmorFields DevicePluginCDIDevices DisableCloudProviders DisableKubeletCloudCredentialProviders
    ElasticIndexedJob JobPodFailurePolicy KubeProxyDrainingTerminatingNodes LogarithmicScaleDown
    PDBUnhealthyPodEvictionPolicy PersistentVolumeLastPhaseTransitionTime PodDisruptionConditions
    StatefulSetStartOrdinal`,
  32: `AllowServiceLBStatusOnNonLB=false ComponentSLIs CronJobsScheduledAnnotation CustomResourceFieldSelectors
    LoadBalancerIPMode MemoryManager PodIndexLabel RetryGenerateName ServiceAccountTokenJTI
    ServiceAccountTokenNodeBindingValidation ServiceAccountTokenPodNodeInfo SizeMemoryBackedVolumes
    StatefulSetAutoDeletePVC StrictCostEnforcementForVAP StrictCostEnforcementForWebhooks
    StructuredAuthorizationConfiguration`,
  33: `AnyVolumeDataSource BtreeWatchCache CPUManagerPolicyOptions CRDValidationRatcheting CSIMigrationPortworx
    HonorPVReclaimPolicy JobBackoffLimitPerIndex JobSuccessPolicy MatchLabelKeysInPodAffinity NFTablesProxyMode
    NodeInclusionPolicyInPodTopologySpread RecursiveReadOnlyMounts ServiceAccountTokenNodeBinding
    ServiceTrafficDistribution SidecarContainers TopologyAwareHints WatchFromStorageWithoutResourceVersion=false`,
  34: `APIServerTracing AnonymousAuthConfigurableEndpoints AuthorizeNodeWithSelectors AuthorizeWithSelectors
    ConsistentListFromCache JobPodReplacementPolicy KubeletCgroupDriverFromCRI KubeletTracing
    MultiCIDRServiceAllocator NodeSwap OrderedNamespaceDeletion PodLifecycleSleepAction
    PodLifecycleSleepActionAllowZero RecoverVolumeExpansionFailure RelaxedDNSSearchValidation
    RelaxedEnvironmentVariableValidation ResilientWatchCacheInitialization SchedulerQueueingHints
    SeparateTaintEvictionController StreamingCollectionEncodingToJSON StreamingCollectionEncodingToProtobuf
    StructuredAuthenticationConfiguration WinDSR WinOverlay`,
  35: `AggregatedDiscoveryRemoveBetaType AllowOverwriteTerminationGracePeriodSeconds=false DisableAllocatorDualWrite
    DynamicResourceAllocation ExecProbeTimeout ImageMaximumGCAge InPlacePodVerticalScaling JobManagedBy
    PodObservedGenerationTracking PreferSameTrafficDistribution SupplementalGroupsPolicy SystemdWatchdog`,
  36: `CSIServiceAccountTokenSecrets DRAAdminAccess DeclarativeValidation DisableNodeKubeProxyVersion
    ExternalServiceAccountTokenSigner GitRepoVolumeDriver=false ImageVolume KubeletFineGrainedAuthz KubeletPSI
    KubeletPodResourcesDynamicResources KubeletPodResourcesGet MutableCSINodeAllocatableCount NodeLogQuery
    ProcMountType SELinuxChangePolicy SeparateCacheWatchRPC=false UserNamespacesSupport VolumeAttributesClass`,
  37: `PLEGOnDemandRelist WatchCacheInitializationPostStartHook`,
};
