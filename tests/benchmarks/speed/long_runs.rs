//! The rows about long runs: samples, windows, and what one more launch costs.

use crate::bench::{BISECT, Bench, FULL, HOST, MIB, SAMPLED};
use crate::table::{MB, Table};
use anyhow::Result;

pub fn stencil(bench: &Bench) -> Result<Table> {
    let (count, size) = (bench.scaled(500), if bench.is_on_gpu() { 64 * MIB } else { 4 * MIB });
    bench.bare("warm-up", &bench.app("stencil", 1, size)).run()?;
    let app = bench.app("stencil", count, size);
    let ours = [bench.bare("bare", &app), bench.captured("sampled", SAMPLED, &app), bench.captured("full", FULL, &app)];
    let released = bench.captured_by_release("full, released", &app).map(|subject| subject.once());
    let whole = if released.is_some() { "full, released" } else { "full" };
    let title = format!("{count} launches of a stencil on two buffers of {} MiB", size / MIB);
    let mut table = bench.compare(title, ours.into_iter().chain(released))?;
    table.least(&format!("time, {whole} / sampled"), table.ratio(whole, "sampled"), 15.0);
    table.least(&format!("bytes, {whole} / sampled"), table[whole].size / table["sampled"].size, 15.0);
    let new_gigabytes = (count * size) as f64 / 1e9;
    table.least("GB/s of new bytes, full", new_gigabytes / table["full"].seconds, 4.0);
    table.figure("the same in the loop alone", size as f64 / 1e9 / table["full"].step);
    Ok(table)
}

pub fn tiny(bench: &Bench) -> Result<Table> {
    let count = bench.scaled(20_000);
    bench.bare("warm-up", &bench.app("launches", 1, 1)).run()?;
    let app = bench.app("launches", count, 1000);
    let reads = bench.bare("reads", &bench.app("launches-with-reads", count, 1));
    let subjects = [bench.bare("bare", &app), reads, bench.captured("full", FULL, &app)];
    let mut table = bench.compare(format!("{count} tiny launches"), subjects)?;
    for label in ["bare", "reads", "full"] {
        table.figure(&format!("µs a launch, {label}"), table[label].step * 1e6);
    }
    table.figure("the app's own reads / bare, the loop alone", table["reads"].step / table["bare"].step);
    table.target("full / bare, the loop alone", table["full"].step / table["bare"].step, 4.0);
    Ok(table)
}

pub fn processor(bench: &Bench) -> Result<Table> {
    // Each shape with its launches, and its target in microseconds.
    let shapes = [("launch", bench.scaled(50_000), 25.0), ("ring", bench.scaled(10_000), 100.0)];
    let subjects =
        shapes.iter().flat_map(|(shape, count, _)| [(shape, 0), (shape, *count)]).flat_map(|(shape, count)| {
            let app = bench.shape(shape, count);
            let label = |how| format!("{shape} {count}, {how}");
            let reads = bench.bare(&label("reads"), &bench.shape(&format!("{shape}-with-reads"), count));
            [bench.bare(&label("bare"), &app), reads, bench.captured(&label("full"), FULL, &app)]
        });
    let mut table = bench.compare("small launches on one buffer, and on 16 of 256 KiB in turn".into(), subjects)?;
    for (shape, count, target) in shapes {
        let [bare, reads, full] = ["bare", "reads", "full"].map(|how| {
            let spent = |count| table[&format!("{shape} {count}, {how}")].processor;
            (spent(count) - spent(0)) * 1e6 / count as f64
        });
        table.figure(&format!("µs of processor time a launch, {shape}, bare"), bare);
        table.figure(&format!("µs of processor time a launch, {shape}, the app's own reads"), reads);
        table.target(&format!("µs of processor time a launch, {shape}, full"), full, target);
    }
    Ok(table)
}

pub fn openmm(bench: &Bench) -> Result<Table> {
    let steps = bench.scaled(3000).max(2);
    bench.bare("warm-up", &bench.molecules(2)).run()?;
    let app = bench.molecules(steps);
    let targets = [
        ("sampled", SAMPLED.to_owned(), 1.3),
        ("before --start", format!("{FULL} --start launch:{}", u32::MAX), 1.1),
        ("host --last 100", format!("{HOST} --last 100"), 1.1),
    ];
    let cheap = targets.iter().map(|(label, options, _)| bench.captured(label, options, &app));
    let subjects = [bench.bare("bare", &app), bench.captured("full", FULL, &app).once()].into_iter().chain(cheap);
    let mut table = bench.compare(format!("OpenMM, {steps} steps of 128 atoms"), subjects)?;
    table.figure("full / bare, processor time", table.processor_ratio("full", "bare"));
    for (label, _, target) in targets {
        table.target(&format!("{label} / bare, processor time"), table.processor_ratio(label, "bare"), target);
        table.target(&format!("{label} / bare, wall time"), table.ratio(label, "bare"), target);
        table.figure(&format!("{label} / bare, the steps alone"), table[label].step / table["bare"].step);
    }
    Ok(table)
}

pub fn last(bench: &Bench) -> Result<Table> {
    let count = bench.scaled(4000);
    let kinds = [("full", FULL), ("host", HOST)];
    let subjects = kinds.iter().flat_map(|(kind, options)| {
        [1, 10].map(|times| {
            let app = bench.app("renew", times * count, 32 << 10);
            bench.captured(&format!("{kind}, {times}×"), &format!("{options} --last 100"), &app).watching_disk().once()
        })
    });
    let title =
        format!("`--last 100` of {count} launches and of ten times as many, each with 32 KiB of new bytes read back");
    let mut table = bench.compare(title, subjects)?;
    for (kind, _) in kinds {
        let [short, long] = [1, 10].map(|times| &table[&format!("{kind}, {times}×")]);
        let (disk, disk_ratio, memory_ratio) = (long.disk, long.disk / short.disk, long.memory / short.memory);
        table.figure(&format!("MB of peak disk, {kind}, 10×"), disk / MB);
        table.target(&format!("peak disk, {kind}, 10× / 1×"), disk_ratio, 1.2);
        table.target(&format!("peak memory, {kind}, 10× / 1×"), memory_ratio, 1.2);
    }
    Ok(table)
}

pub fn window(bench: &Bench) -> Result<Table> {
    let count = bench.scaled(100_000);
    let (app, start) = (bench.app("launches", count, 1000), count * 9 / 10);
    let parts =
        [("--start", format!("--start launch:{start} --stop launch:{}", start + 100)), ("--last", "--last 100".into())];
    let windows = parts.iter().map(|(label, options)| bench.captured(label, &format!("{FULL} {options}"), &app));
    let captures = [bench.captured("whole", FULL, &app)].into_iter().chain(windows);
    let checks = parts.iter().map(|(label, _)| bench.on_trace(&format!("bisect, {label}"), BISECT, label));
    let title = format!("100 of {count} tiny launches, from launch {start} or at the end, `full`");
    let mut table = bench.compare(title, captures.chain(checks).map(|subject| subject.once()))?;
    for (label, _) in parts {
        table.target(&format!("size in % of the whole, {label}"), 100.0 * table[label].size / table["whole"].size, 1.0);
    }
    Ok(table)
}
