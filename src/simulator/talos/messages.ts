import protobuf from 'protobufjs';
import type { Fields } from '../data.js';

// The field numbers are those of Talos's and COSI's APIs. Only the fields in use are listed.
const { root } = protobuf.parse(`
syntax = "proto3";
message Empty {}
message Time { int64 seconds = 1; int32 nanos = 2; }
message Code { int32 code = 1; string message = 2; }
message Metadata { string hostname = 1; string error = 2; Code status = 3; }
message Envelope { repeated bytes messages = 1; }
message Bare { Metadata metadata = 1; }
message Data { Metadata metadata = 1; bytes bytes = 2; }
message Text { Metadata metadata = 1; string text = 2; }
message PathRequest { string path = 1; }
message ChangeRequest { bytes data = 1; int32 mode = 4; bool dryRun = 5; Time tryTimeout = 6; }
message ApplyReply { Metadata metadata = 1; repeated string warnings = 2; int32 mode = 3; string details = 4; }
message BootstrapRequest { bool recover = 1; bool skipHashCheck = 2; }
message VersionInfo { string tag = 1; string sha = 2; string goVersion = 4; string os = 5; string arch = 6; }
message Platform { string name = 1; string mode = 2; }
message Features { bool rbac = 1; }
message VersionReply { Metadata metadata = 1; VersionInfo version = 2; Platform platform = 3; Features features = 4; }
message TimeReply { Metadata metadata = 1; string server = 2; Time local = 3; Time remote = 4; }
message ServiceEvent { string msg = 1; string state = 2; Time ts = 3; }
message ServiceEvents { repeated ServiceEvent events = 1; }
message ServiceHealth { bool unknown = 1; bool healthy = 2; string lastMessage = 3; Time lastChange = 4; }
message Service { string id = 1; string state = 2; ServiceEvents events = 3; ServiceHealth health = 4; }
message ServicesReply { Metadata metadata = 1; repeated Service services = 2; }
message Member {
  uint64 id = 2; string hostname = 3; repeated string peerUrls = 4; repeated string clientUrls = 5; bool learner = 6;
}
message MembersReply { Metadata metadata = 1; repeated string names = 2; repeated Member members = 3; }
message MemberStatus {
  string protocol = 1; int64 dbSize = 2; int64 dbSizeInUse = 3; uint64 leader = 4; uint64 raftIndex = 5;
  uint64 raftTerm = 6; uint64 raftAppliedIndex = 7; repeated string errors = 8; bool learner = 9; uint64 id = 10;
  string storage = 11;
}
message StatusReply { Metadata metadata = 1; MemberStatus status = 2; }
message RemoveMemberRequest { uint64 id = 1; }
message ClientRequest { repeated string roles = 1; Time ttl = 2; }
message ClientReply { Metadata metadata = 1; bytes ca = 2; bytes crt = 3; bytes key = 4; bytes talosconfig = 5; }
message Partition { string label = 1; bool wipe = 2; }
message ResetRequest {
  bool graceful = 1; bool reboot = 2; repeated Partition partitions = 3; repeated string disks = 4; int32 mode = 5;
}
message Alarm { uint64 id = 1; int32 alarm = 2; }
message AlarmsReply { Metadata metadata = 1; repeated Alarm alarms = 2; }
message ServiceRequest { string id = 1; }
message LegacyPullRequest { int32 namespace = 1; string image = 2; }
message LegacyUpgradeRequest { string image = 1; bool stage = 3; bool force = 4; int32 rebootMode = 5; }
message DmesgRequest { bool follow = 1; bool tail = 2; }
message LogsRequest { string namespace = 1; string id = 2; int32 driver = 3; }
message RebootRequest { int32 mode = 1; }
message ShutdownRequest { bool force = 1; }
message UpgradeReply { Metadata metadata = 1; string ack = 2; string actorId = 3; }
message Containerd { int32 driver = 1; int32 namespace = 2; }
message PullRequest { Containerd containerd = 1; string image = 3; }
message PullReply { string name = 1; }
message Source { string image = 1; }
message InstallRequest { Containerd containerd = 1; Source source = 2; }
message Progress { oneof kind { string message = 1; int32 exitCode = 2; } }
message InstallReply { Progress progress = 1; }
message EventsRequest { int32 tail = 1; }
message Any { string typeUrl = 1; bytes value = 2; }
message Event { Metadata metadata = 1; Any data = 2; string actorId = 4; }
message TaskEvent { string task = 1; }
message SequenceEvent { string sequence = 1; Code error = 3; }
message Readiness { bool ready = 1; }
message MachineStatusEvent { int32 stage = 1; Readiness status = 2; }
message VersionSpec { string version = 1; }
message NodenameSpec { string nodename = 1; }
message ConfigSpec { string yaml = 1; }
message ServiceSpec { bool running = 1; bool healthy = 2; bool unknown = 3; }
message Pair { bytes crt = 1; bytes key = 2; }
message OSRootSpec { Pair issuingCA = 1; }
message KubernetesRootSpec { Pair issuingCA = 7; }
message Disk { uint64 size = 1; string model = 2; string path = 3; }
message DisksReply { Metadata metadata = 1; repeated Disk disks = 2; }
message FileReply {
  Metadata metadata = 1; string name = 2; int64 size = 3; uint32 mode = 4; int64 modified = 5; bool isDir = 6;
  string relativeName = 9;
}
message ClusterInfo { repeated string controlPlanes = 1; repeated string workers = 2; }
message HealthRequest { Time timeout = 1; ClusterInfo cluster = 2; }
message ResourceRequest { string namespace = 1; string type = 2; string id = 3; }
message ResourceMetadata {
  string namespace = 1; string type = 2; string id = 3; string version = 4; string owner = 5; string phase = 6;
  Time created = 7; Time updated = 8; map<string, string> annotations = 11;
}
message ResourceSpec { bytes proto = 1; string yaml = 2; }
message Resource { ResourceMetadata metadata = 1; ResourceSpec spec = 2; }
message ResourceReply { Resource resource = 1; }
message ResourceEvent { Resource resource = 1; int32 type = 2; Resource old = 3; }
message WatchReply { repeated ResourceEvent events = 1; }
message Column { string name = 1; string jsonPath = 2; }
message Definition {
  string type = 1; string displayType = 2; string namespace = 3; repeated string aliases = 4;
  repeated string allAliases = 5; repeated Column columns = 6; int32 sensitivity = 7;
}
`);

export function encode(name: string, value: Fields): Buffer {
  const type = root.lookupType(name);
  return Buffer.from(type.encode(type.fromObject(value)).finish());
}

export function decode(name: string, bytes: Buffer): Fields {
  const type = root.lookupType(name);
  return type.toObject(type.decode(bytes), { longs: String });
}

export function timestamp(ms: number): { seconds: number; nanos: number } {
  return { seconds: Math.floor(ms / 1000), nanos: Math.floor(ms % 1000) * 1e6 };
}

export function milliseconds(duration: Fields): number {
  return Number(duration['seconds'] ?? 0) * 1000 + Number(duration['nanos'] ?? 0) / 1e6;
}
