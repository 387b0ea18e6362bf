// The server's answers, by route. `../src/routes.rs` says where each is made. Results of jobs are the commands' JSON.

interface Routes {
  status: Status;
  overview: Overview;
  calls: CallList;
  call: CallDetail;
  filters: Record<"function" | "kernel" | "thread" | "status", string[]>;
  timeline: Timeline;
  builds: { builds: ListedBuild[]; unlisted: number; is_indexed: boolean };
  source: Source;
  memory: MemoryArray;
  "memory/cells": Cell[][];
  "memory/summary": Summary;
  "memory/histogram": { series: number[][]; outside: number };
  "memory/plot": Plot;
  "memory/find": number | null;
  "memory/step": number | null;
  "memory/save": null;
  jobs: Job[];
  job: Job;
}

/** What goes into an address or a request. A parameter that is null or undefined is left out. */
type Query = Record<string, string | number | boolean | null | undefined>;
type Child = Node | string | number | false | null | undefined | Child[];

/** One of the page's screens. `update` is called whenever its address changes. */
interface ViewerScreen {
  update(params: URLSearchParams): Promise<void>;
  keys?: Record<string, () => void>;
}

interface Device {
  platform: string;
  name: string;
  driver: string;
}
interface Note {
  call: number | null;
  reason: string;
}
/** NaN, infinities and very large integers are strings. */
type Value = number | string;

interface Status {
  file: string | null;
  calls: number;
  launches: number;
  contents: "full" | "host" | "sampled";
  device: Device | null;
  damage: { message: string; loses_calls: boolean } | null;
  indexed: number;
  is_indexed: boolean;
  is_checked: boolean;
  edited: string[];
  sandbox_gap: string | null;
}

interface KernelRow {
  shown: string;
  launches: number;
  failed: number;
  timed: number;
  seconds: number | null;
  first_call: number;
}
interface Remark {
  rule: string;
  call: number;
  function: string;
  kernel: string | null;
  message: string;
  count: number;
}
interface Overview {
  about: [string, string[]][];
  kernels: KernelRow[];
  kernel_count: number;
  has_device_times: boolean;
  check: { findings: Remark[]; notes: Remark[] } | null;
  is_complete: boolean;
  commands: string[];
}

interface CallRow {
  call: number;
  thread: string;
  line: string;
  kernel: string | null;
  error: string | null;
}
interface CallList {
  rows: CallRow[];
  total: number;
  located: number | null;
  /** How many calls have been searched, while there are more. */
  searched: number | null;
  commands: string[];
}
interface NamedObject {
  name: string;
  created_by: number | null;
  bytes: number | null;
  is_written: boolean;
}
interface KernelArgument {
  index: number;
  name: string;
  value: string;
  set_by: number;
  type: string | null;
  may_write: boolean;
}
interface CallDetail {
  call: number;
  function: string;
  kernel: string | null;
  thread: string;
  status: string;
  failed_later: boolean;
  has_error: boolean;
  result: string | null;
  entered: number | null;
  returned: number | null;
  completed: number | null;
  device_nanoseconds: number | null;
  parameter: string | null;
  arguments: { name: string; value: string }[];
  kernel_arguments: KernelArgument[];
  objects: NamedObject[];
  has_memory: boolean;
  has_source: boolean;
  texts: { title: string; text: string; is_cut: boolean }[];
  facts: string[];
  limitations: string[];
  commands: string[];
}

/** Times are in microseconds. A slice stands for `count` calls that lie within a pixel. */
interface Slice {
  start: number;
  end: number;
  call: number;
  count: number;
  name: string;
  is_launch: boolean;
  /** How long its first command ran, if it is drawn by its device times. */
  device_nanoseconds: number | null;
  has_error: boolean;
}
interface WaitEnd {
  call: number;
  lane: number;
  time: number;
}
interface Timeline {
  start: number;
  end: number;
  neighbours: [Slice | null, Slice | null] | null;
  lane_count: number;
  lanes: { track: string; is_queue: boolean; slices: Slice[] }[];
  waits: { from: WaitEnd; to: WaitEnd }[];
  found: { lane: number; start: number; end: number } | null;
  untimed: number;
  has_device_times: boolean;
  is_indexed: boolean;
  commands: string[];
}

interface ListedBuild {
  call: number;
  function: string;
  count: number;
  failed: boolean;
  kernels: string[];
}
interface SourceFile {
  included_as: string | null;
  text: string;
  edited: string | null;
  saved_as: string;
}
interface Source {
  kernel: string | null;
  is_launch: boolean;
  made_from: string;
  files: SourceFile[];
  builds: { call: number; function: string; options: string; status: string; log: string }[];
  commands: string[];
}

type Pane = "left" | "right" | "difference";
interface Channel {
  name: string;
  type: string;
  offset: number;
  size: number;
  own_range: [number, number] | null;
}
interface MemoryArray {
  object: string;
  arg: number | null;
  name: string | null;
  at: number;
  function: string;
  kernel: string | null;
  arg_there: number | null;
  may_write: boolean;
  arguments: { index: number; name: string | null; is_changed: boolean }[];
  bytes: number;
  skipped: number;
  row_pitch: { bytes: number; rows: number; row: number; slice: number } | null;
  image: string | null;
  levels: number;
  type: string;
  repeats: number;
  size: number;
  channels: Channel[];
  colour: number[];
  count: number;
  width: number;
  height: number;
  depth: number;
  has_shape: boolean;
  lacks: [boolean, boolean];
  absence: string | null;
  is_overlapped: boolean;
  commands: [string, string];
}
/** The texts and the marks of the left, the right and their difference. */
type Cell = [(string | null)[], number[]];
interface Summary {
  range: [number, number] | null;
  /** The same, without what is likely garbage. */
  scale: [number, number] | null;
  mean: number | null;
  counts: Record<number, number>;
}
interface Plot {
  from: number;
  step: number;
  series: ([number, number] | null)[][];
  marks: number[];
}

interface ValueName {
  arg: number | null;
  object: string;
  index: number;
  type: string;
}
type Work =
  | { kind: "devices" }
  | { kind: "bisect"; all: boolean }
  | { kind: "explain"; call: number | null }
  | { kind: "report"; redact: boolean }
  | { kind: "history"; call: number; value: ValueName; reruns: number }
  | { kind: "values"; call: number; work_item: number[] | null; value: ValueName | null }
  | { kind: "compute"; call: number }
  | { kind: "rerun"; call: number };
interface RunSettings {
  device: number | null;
  reference: number | null;
  edited: boolean;
  build_options: string;
}
interface Job {
  id: number;
  request: Work & RunSettings;
  state: "running" | "done" | "failed" | "cancelled";
  error: string | null;
  edited: string[];
  /** Whether the user's edits have changed since it began. */
  is_outdated: boolean;
  verdict: string | null;
  seconds: number;
  progress: { done: number; total: number; stage: string; messages: string[] };
  commands: string[];
  result?: unknown;
}
/** The result of each kind of job. */
interface Results {
  devices: (Device & { index: number | null; problem?: { subject: string; message: string; advice?: string } })[];
  bisect: Outcome;
  explain: Explanation;
  report: { bytes: number; verdict: string | null; disclosed: string[] };
  history: { changes: Change[]; notes: Note[] };
  values: WorkItemValues;
  compute: { device: Device; is_whole: boolean };
  rerun: {
    outcome: Outcome;
    inputs: "recorded" | "reference" | "whole-trace";
    differing: number[];
    runs: number;
    actual_call: number | null;
    unchanged_verdict: string | null;
  };
}

interface Difference {
  arg: number | null;
  name: string | null;
  type: string;
  count: number;
  total: number;
  first_index: number;
  element: string | null;
  samples: { index: number; expected: Value; actual: Value }[];
  max_error: Value;
  max_index: number;
  allowed: Value;
  inferred: string[];
}
interface SourceLine {
  file: string;
  line: number;
  text: string;
}
interface Suspect {
  call: number;
  function: string;
  kernel: string | null;
}
interface Finding extends Suspect {
  verdict: string;
  handled: boolean;
  launch?: number;
  differences?: Difference[];
  varies?: boolean;
  status?: string;
  damaged?: number;
  noticed_at?: number;
  seen_in?: "recording" | "replay" | "both";
  reason?: string;
  suspects?: Suspect[];
  log?: string;
  source?: SourceLine;
}
interface Outcome extends Partial<Finding> {
  verdict: string;
  device: Device;
  reference?: Device;
  judged: number;
  rounded: number;
  compared_memory: boolean;
  findings?: Finding[];
  skipped: Note[];
  adapted: Note[];
  inferred: Note[];
  unstable: Note[];
  printed: { call: number; text: string }[];
}
interface Cause {
  cause: string;
  evidence: string;
  call: number;
  kernel: string | null;
  file?: string;
  line?: number;
  source?: string;
  work_item?: number[];
}
interface Explanation {
  causes: Cause[];
  not_tried: { experiment: string; reason: string; call: number }[];
  tried: string[];
  remarks: Note[];
  calls: Suspect[];
  inconclusive: string | null;
  finding: Finding | null;
}
interface Change extends Suspect {
  by_command: boolean;
  before: Value | null;
  after: Value | null;
  work_item: number[] | null;
  line: number | null;
  file: string | null;
  source: string | null;
}
interface Step {
  file: string;
  line: number;
  text: string;
  name: string;
  value: Value | Value[];
  reference: Value | Value[] | null;
  differs: boolean;
}
interface WorkItemValues {
  work_item: number[];
  steps: Step[];
  notes: Note[];
}
