//! The rows for `clreplay view`. Times are taken in Chromium, until the page has drawn its answer.

use crate::bench::{Bench, FULL, MIB};
use crate::table::{MB, Table, order};
use anyhow::{Context, Result, ensure};
use clreplay_harness::{Browser, Lab, Viewer, json};
use std::time::Instant;

const JUMPS: usize = 40;

/// Resolves once the page has been idle for a frame, with the milliseconds since the script began.
const GO: &str = "const began = performance.now();
    const changed = arguments[0] ? new Promise((done) => addEventListener('hashchange', done, {once: true})) : null;
    if (arguments[0]) location.hash = '#/' + arguments[0];
    await changed;
    const isBusy = () => !document.querySelector('main[aria-busy]') || document.querySelector('[aria-busy=true]');
    do await new Promise(requestAnimationFrame); while (isBusy());
    return performance.now() - began";

/// Goes to a screen, or stays if that is empty. Gives the seconds that it took.
fn go(browser: &Browser, screen: &str) -> Result<f64> {
    let milliseconds = browser.script(GO, json!([screen])).as_f64().context("the script gives a time")?;
    let problems = browser.texts(".problem, .empty [role=alert]").concat();
    ensure!(problems.is_empty(), "{screen}: {problems}");
    Ok(milliseconds / 1e3)
}

/// A viewer of a trace that has no checkpoints yet.
fn start(bench: &Bench, lab: &Lab, trace: &str) -> Result<Viewer> {
    let cache = tempfile::tempdir_in(lab.folder())?.keep();
    let command = lab.bare(bench.clreplay()).arg("view").arg(bench.output(trace));
    Ok(Viewer::start(command.env("XDG_CACHE_HOME", cache).timeout(3600)))
}

/// The most that the server has had in memory, mapped files included.
fn peak_megabytes(viewer: &Viewer) -> Result<f64> {
    let status = std::fs::read_to_string(format!("/proc/{}/status", viewer.id()))?;
    let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next());
    Ok(peak.context("the status has a peak")?.parse::<f64>()? * 1024.0 / MB)
}

pub fn view(bench: &Bench) -> Result<Table> {
    let sizes = [("small", 10_000), ("large", bench.scaled(10_000_000))];
    for (name, calls) in sizes {
        bench.captured(name, FULL, &bench.app("mixed", calls, 100)).run()?;
    }
    let (lab, calls) = (Lab::new(), sizes[1].1);
    let (browser, mut firsts) = (Browser::start(&lab), [Vec::new(), Vec::new()]);
    for _ in 0..bench.runs() {
        for ((name, _), seconds) in sizes.iter().zip(&mut firsts) {
            let began = Instant::now();
            let viewer = start(bench, &lab, name)?;
            browser.open(&viewer.address);
            go(&browser, "")?;
            seconds.push(began.elapsed().as_secs_f64());
            ensure!(browser.texts(".card").len() == 5, "the first screen is not whole");
            browser.open("about:blank");
        }
    }
    let mut table =
        Table::new(format!("`view` on 10000 and on {calls} calls, one in 100 a launch, `full`"), [].into_iter());
    let [small, large] = firsts.map(|seconds| order(seconds.into_iter())[1]);
    table.figure("seconds from the command to the first screen, small", small);
    table.target("first screen, large / small", large / small, 2.0);

    let (began, viewer) = (Instant::now(), start(bench, &lab, "large")?);
    viewer.status();
    table.figure("seconds to index, verify and check", began.elapsed().as_secs_f64());
    browser.open(&viewer.address);
    go(&browser, "")?;
    let ([first_launch, _], mut random) = (bench.first_and_last_launch("large")?, fastrand::Rng::with_seed(1));
    for screen in ["calls?", "calls?kernel=add&", "calls?object=mem7&", "timeline?", "memory?", "source?"] {
        // Chromium ignores more than 200 changes of the address in 10 seconds.
        std::thread::sleep(std::time::Duration::from_secs(3));
        let launches = Vec::from_iter((0..JUMPS).map(|_| first_launch + random.u64(..calls / 100) * 100));
        let times: Result<Vec<_>> = launches.iter().map(|call| go(&browser, &format!("{screen}call={call}"))).collect();
        let [_, median, slowest] = order(times?.into_iter());
        table.target(
            &format!("ms for a jump to `{screen}call=N`, {:.0} as a median, at worst", median * 1e3),
            slowest * 1e3,
            200.0,
        );
    }
    table.figure("MB of the server", peak_megabytes(&viewer)?);
    Ok(table)
}

pub fn browse(bench: &Bench) -> Result<Table> {
    let size = bench.scaled(1024) * MIB;
    bench.captured("trace", FULL, &bench.app("stencil", 3, size)).run()?;
    let (lab, [_, launch]) = (Lab::new(), bench.first_and_last_launch("trace")?);
    let (browser, viewer) = (Browser::start(&lab), start(bench, &lab, "trace")?);
    browser.open(&viewer.address);
    browser.script("performance.setResourceTimingBufferSize(1e5)", json!([]));
    let width = (size / 4).isqrt().next_power_of_two();
    let array = format!("memory?call={launch}&arg=1&width={width}");

    let mut table = Table::new(
        format!("`view` of a buffer of {size} bytes of noisy floats, all of which a launch changes"),
        [].into_iter(),
    );
    let began = Instant::now();
    browser.script("location.hash = arguments[0]", json!([format!("#/{array}&view=table&offset={}", size / 2)]));
    browser.shows("[aria-selected=true]", "");
    table.figure("seconds for the table", began.elapsed().as_secs_f64());
    go(&browser, "")?;
    table.figure("seconds until its range and marks are known", began.elapsed().as_secs_f64());
    let screens = [
        ("another part of the table", format!("view=table&offset={}", size / 4 * 3)),
        ("the whole picture", "view=picture".into()),
        ("a part of it", format!("view=picture&zoom=2&x={0}&y={0}", width / 3)),
        ("the plot", "view=plot".into()),
        ("the histogram", "view=histogram".into()),
        ("the pictures before and after, and of the difference", "view=picture&show=all".into()),
    ];
    for (what, screen) in screens {
        table.figure(&format!("seconds for {what}"), go(&browser, &format!("{array}&{screen}"))?);
    }
    let sent = "return performance.getEntriesByType('resource').reduce((sum, it) => sum + it.transferSize, 0)";
    let sent = browser.script(sent, json!([])).as_f64().context("the script gives a size")?;
    table.figure("MB sent", sent / MB);
    viewer.status();
    table.target("MB of the server", peak_megabytes(&viewer)?, 300.0);
    Ok(table)
}
