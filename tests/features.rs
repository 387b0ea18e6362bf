//! Each feature of OpenCL survives capture and replay, and a fault behind it is still found.
//!
//! A case is a function in one of `tests/programs/*.c`, whose comment says what is hard about it.

use clreplay_harness::{Driver, Lab, Run, json, program};

/// Every case's kernel holds this text.
const MISCOMPILE: &str = "miscompile from='+ 1' to='+ 2'";

/// Where a case is recorded and replayed.
#[derive(Clone, Copy, PartialEq)]
enum Drivers {
    /// Recorded on PoCL, replayed there and on rusticl.
    Both,
    /// Recorded on PoCL, replayed there and on Oclgrind: rusticl 22.3 gets the feature wrong without clreplay too.
    Simulated,
    /// No other driver in Debian has the feature.
    PoclAlone,
    /// Only Intel's CPU runtime has the feature.
    IntelAlone,
}
use Drivers::{Both, IntelAlone, PoclAlone, Simulated};

fn check(file: &str, case: &str, drivers: Drivers) {
    let (lab, app) = (Lab::new(), program(file));
    let home = |run: Run| run.on(if drivers == IntelAlone { Driver::Intel } else { Driver::Pocl });
    let recording = |run: Run| match case {
        "gl_sharing" => home(run).layer("gl"),
        "other_names" | "read_learnt_from_an_empty_read" => home(run).layer("vendor"),
        _ => home(run),
    };
    // Outside the sandbox the drivers' caches serve the builds, which would otherwise take most of the time.
    let tool = |words: &str| home(lab.clreplay(words).arg("--no-sandbox"));
    let same = || json!({"verdict": "same"});

    let bare = recording(lab.bare(&app)).arg(case).succeeds();
    for contents in ["full", "host"] {
        let options = format!("--contents {contents} -o {contents}.cltrace");
        let captured = recording(lab.capture_with(&options, &app)).arg(case).succeeds();
        assert_eq!(captured.stdout, bare.stdout, "{captured}");
    }

    // Fresh memory differs between machines, and that alone is no finding.
    tool("replay full.cltrace").fault("dirty").reports(same());
    tool("bisect host.cltrace").fault("dirty").reports(same());
    let abroad = |run: Run| match drivers {
        Both => run.on(Driver::Rusticl),
        Simulated => run.on(Driver::Oclgrind).args("--device oclgrind"),
        PoclAlone | IntelAlone => run,
    };
    abroad(tool("bisect full.cltrace")).reports(same());
    abroad(tool("replay host.cltrace")).reports(same());

    let fault = if case == "spirv" { "corrupt arg=1" } else { MISCOMPILE };
    let first_launch = lab.clreplay("dump full.cltrace --json").succeeds().json_lines().into_iter().find(|call| {
        call["function"] == "clEnqueueNDRangeKernel" && call["kernel"] == "bump" && call["status"] == "CL_SUCCESS"
    });
    let mut finding = json!({"verdict": "differs"});
    // In `overtaking` the launch that was enqueued first runs last. A command buffer launches nothing by itself.
    if !["overtaking", "command_buffer"].contains(&case) {
        finding["call"] = first_launch.expect("the case launches `bump`")["call"].clone();
    }
    tool("bisect full.cltrace").fault(fault).reports(finding);
    tool("replay host.cltrace").fault(fault).reports(json!({"verdict": "differs"}));
}

macro_rules! cases {
    ($($file:ident { $($case:ident: $drivers:ident,)* })*) => {$(
        mod $file {$(
            #[test]
            fn $case() {
                super::check(stringify!($file), stringify!($case), super::$drivers);
            }
        )*}
    )*};
}

cases! {
    host_memory {
        read_learnt_directly: Both,
        read_learnt_by_profiling: Both,
        read_learnt_from_later_commands: Both,
        read_learnt_from_a_destructor: Both,
        read_learnt_from_an_empty_read: Both,
        native_kernel_feeds_write: Both,
        read_feeds_write: Both,
        write_map_changes_little: Both,
        write_map_zeroes_fresh_memory: Both,
        nested_maps: Both,
        use_host_ptr: Both,
        rectangles: Both,
        hidden_from_host: Both,
        sub_buffers: Both,
        never_written: Both,
        copy_fill_migrate: Both,
    }
    images {
        image_1d: Both,
        image_1d_array: PoclAlone,
        image_2d: Both,
        image_2d_array: Both,
        image_3d: Both,
        image_from_buffer: Simulated,
        every_format: PoclAlone,
        sampled: Both,
        sampled_from_host_memory: Both,
    }
    objects {
        scalar_equals_handle: Both,
        argument_kinds: Both,
        cloned_kernel: Both,
        reused_addresses: Both,
        released_parents: Both,
        queries_show_the_apps_own: Both,
        newer_constructors: Both,
        sub_device: Both,
        two_devices: Both,
        native_kernel: Both,
        harmless_failures: Both,
    }
    order {
        user_event: Both,
        overtaking: Both,
        many_user_events: Both,
        blocked_until_another_thread_acts: Both,
        out_of_order_queue: Both,
        old_markers_and_barriers: Both,
        callbacks: Both,
        context_destructor: Both,
        threads: Both,
        processes: Both,
    }
    builds {
        unterminated_strings: Both,
        includes: Both,
        compile_and_link: Simulated,
        own_binary: Both,
        build_callback: Both,
        rebuilt_with_other_options: Simulated,
        kernel_prints: Both,
        spirv: IntelAlone,
    }
    svm {
        coarse: PoclAlone,
        fine: PoclAlone,
        stored_pointers: PoclAlone,
        buffer_over_svm: PoclAlone,
        buffer_copied_from_svm: PoclAlone,
        pointer_in_a_structure: PoclAlone,
        pooled: PoclAlone,
        stale_pointer: PoclAlone,
    }
    extensions {
        command_buffer: PoclAlone,
        other_names: Both,
        gl_sharing: Both,
        unified_memory: IntelAlone,
        pipes: IntelAlone,
        device_queue: IntelAlone,
    }
}

/// `CLREPLAY_TEST_SEEDS` raises the number of seeds for a longer search.
#[test]
fn random_legal_programs() {
    let seeds = std::env::var("CLREPLAY_TEST_SEEDS").map_or(6, |seeds| seeds.parse().expect("a number of seeds"));
    for seed in 0..seeds {
        check("random_calls", &format!("{seed}"), Both);
    }
}
