//! Builds a report's table of the machines and devices on which the trace was recorded and replayed.

use super::FailureAnalysis;
use clreplay_format::{Device, Text};
use clreplay_model::recorded_device;
use clreplay_replay::HostMachine;
use clreplay_replay::compare::Tolerance;
use opencl_sys as cl;
use serde::Serialize;

const LOADER: &str = "Loader";
const VARIABLES: &str = "Variables";

/// What on a machine can affect OpenCL.
#[derive(Clone, Debug, Default)]
pub struct Machine {
    /// The operating system, kernel and processor architecture.
    pub system: Text,
    /// The OpenCL loader.
    pub loader: Text,
    /// The environment variables that are known to affect OpenCL.
    pub environment: Vec<(Text, Text)>,
}

#[derive(Serialize)]
pub(super) struct MachineTable {
    headings: Vec<&'static str>,
    /// Each label, with a cell under each heading.
    rows: Vec<(&'static str, Vec<String>)>,
}

struct MachineColumn<'a> {
    heading: &'static str,
    machine: Machine,
    is_recording: bool,
    device: &'a Device,
    options: String,
}

impl MachineTable {
    /// `options` are those of the failing build, with the user's added.
    pub fn new(analysis: &FailureAnalysis, here: &Machine, options: Option<&str>) -> Self {
        let (summary, unknown) = (analysis.trace.summary(), Device::default());
        let origin = &summary.origin;
        let loader = summary.processes.first().map(|it| it.process.loader.clone()).unwrap_or_default();
        let recording = Machine { system: origin.system.clone(), loader, environment: origin.environment.clone() };
        let added = analysis.settings.build_options.lossy();
        let or_none = |options: &str| if options.is_empty() { "none".into() } else { options.to_owned() };
        let recorded =
            options.map(|all| or_none(all.strip_suffix(added.trim()).unwrap_or(all).trim())).unwrap_or_default();
        let device = recorded_device(summary).unwrap_or(&unknown);
        let mut columns = vec![MachineColumn {
            heading: "Recorded on",
            machine: recording,
            device,
            options: recorded,
            is_recording: true,
        }];
        for (heading, runner) in [("Replayed on", analysis.runner), ("Reference", analysis.reference)] {
            let Some(runner) = runner else { continue };
            let options = options.map_or(added.to_string(), or_none);
            let machine = runner.target.host().map_or(here.clone(), |host| {
                let HostMachine { system, loader, variables, .. } = host.machine().clone();
                Machine { system, loader, environment: variables }
            });
            columns.push(MachineColumn {
                heading,
                machine,
                is_recording: false,
                device: &runner.target.device,
                options,
            });
        }

        let text = |text: Text| text.lossy().trim().to_owned();
        let row =
            |label, cell: &dyn Fn(&MachineColumn) -> String| (label, columns.iter().map(cell).collect::<Vec<_>>());
        let variable = |(name, value): &(Text, Text)| format!("{name}={value}");
        let rows = [
            row("Device", &|it| text(it.device.name())),
            row("Platform", &|it| text(it.device.platform_name())),
            row("Driver", &|it| text(it.device.driver())),
            row("OpenCL", &|it| text(it.device.info.text(cl::CL_DEVICE_VERSION))),
            row("Platform version", &|it| text(it.device.platform.text(cl::CL_PLATFORM_VERSION))),
            row("System", &|it| text(it.machine.system.clone())),
            row(LOADER, &|it| text(it.machine.loader.clone())),
            row(VARIABLES, &|it| it.machine.environment.iter().map(variable).collect::<Vec<_>>().join(" ")),
            row("Build options", &|it| it.options.clone()),
            row("Tolerance", &|it| {
                if it.is_recording { String::new() } else { tolerance(&analysis.settings.tolerance) }
            }),
        ];
        let rows = rows.into_iter().filter(|(_, cells)| !cells.iter().all(String::is_empty)).collect();
        Self { headings: columns.iter().map(|column| column.heading).collect(), rows }
    }

    pub fn leave_out_paths(&mut self) {
        self.rows.retain(|(label, _)| ![LOADER, VARIABLES].contains(label));
    }
}

fn tolerance(&Tolerance { exact, rtol, atol, ulp }: &Tolerance) -> String {
    let bounds = [
        rtol.map(|it| format!("rtol {it:e}")),
        atol.map(|it| format!("atol {it:e}")),
        ulp.map(|it| format!("{it} ulp")),
    ];
    match bounds.into_iter().flatten().collect::<Vec<_>>().join(", ") {
        _ if exact => "exact".into(),
        bounds if bounds.is_empty() => "default: rounding is allowed".into(),
        bounds => bounds,
    }
}
