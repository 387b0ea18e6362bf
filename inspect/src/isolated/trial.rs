//! Runs variations of a specimen on a device, and gathers what each left.

use super::script::Home;
use super::{Area, Error, IsolatedLaunch, Memory, Script, Staging, Variation};
use clreplay_format::{Moment, Text};
use clreplay_replay::{Event, Finding, Job, Mode, ObservedBytes, Runner, Verdict};
use std::ops::{ControlFlow, RangeInclusive};
use std::rc::Rc;

/// Bytes of a guard zone that a launch changed.
#[derive(Clone, Debug)]
pub(crate) struct Stray {
    pub region: usize,
    /// From the first to the last, counted from the region's start.
    pub bytes: RangeInclusive<i64>,
}

/// What a run left.
#[derive(Clone)]
pub(crate) struct Left {
    pub memory: Memory,
    pub strays: Vec<Stray>,
}

/// How one run ended.
#[derive(Clone)]
pub(crate) enum Trial {
    Ran(Left),
    /// The launch failed, crashed or hung.
    Failed(Box<Finding>),
    /// The launch was not reached or not finished, for this reason.
    NotRun(String),
}

impl Trial {
    pub fn memory(&self) -> Option<&Memory> {
        if let Self::Ran(left) = self { Some(&left.memory) } else { None }
    }

    /// Why it left nothing.
    pub fn trouble(&self) -> Option<String> {
        match self {
            Self::Ran(_) => None,
            Self::Failed(finding) => Some(trouble(finding)),
            Self::NotRun(reason) => Some(reason.clone()),
        }
    }
}

fn trouble(Finding { function, reason, status, log, .. }: &Finding) -> String {
    let how = reason.clone().or(status.as_ref().map(|status| format!("{function} gave {status}"))).unwrap_or_default();
    let error = log.as_ref().and_then(|log| crate::logs::errors(log).next());
    error.map_or(how.clone(), |error| format!("{how} ({})", error.trim()))
}

/// A specimen on a device.
#[derive(Clone)]
pub(crate) struct Bench<'a> {
    pub specimen: &'a IsolatedLaunch<'a>,
    pub runner: Runner,
    pub staging: Staging<'a>,
}

impl Bench<'_> {
    /// The same, built with these options too.
    pub fn with_options(&self, options: &str) -> Self {
        let mut bench = self.clone();
        bench.runner.settings.build_options.0.extend([b" ", options.as_bytes()].concat());
        bench
    }

    /// One trial.
    pub fn once(&self, variation: Variation) -> Result<Trial, Error> {
        Ok(self.run(&[variation])?.remove(0))
    }

    /// One trial for each variation.
    pub fn run(&self, variations: &[Variation]) -> Result<Vec<Trial>, Error> {
        self.run_watched(variations, &mut |_| ControlFlow::Continue(()))
    }

    /// The same, with a watcher that can give up, saying why. A worker that dies is replaced, but nothing follows a hang.
    pub fn run_watched(
        &self,
        variations: &[Variation],
        watcher: &mut dyn FnMut(&Event) -> ControlFlow<&'static str>,
    ) -> Result<Vec<Trial>, Error> {
        let mut trials = Vec::new();
        while trials.len() < variations.len() {
            match self.run_worker(&variations[trials.len()..], &mut trials, watcher)? {
                Some(Trial::NotRun(reason)) => trials.resize(variations.len(), Trial::NotRun(reason)),
                Some(Trial::Failed(finding)) if finding.verdict == Verdict::Hang => {
                    trials.push(Trial::Failed(finding));
                    trials.resize(variations.len(), Trial::NotRun("an earlier run hung".into()));
                }
                failed => trials.extend(failed),
            }
        }
        Ok(trials)
    }

    /// Adds the trials that one worker finishes. Gives the one at which it stops.
    fn run_worker(
        &self,
        variations: &[Variation],
        trials: &mut Vec<Trial>,
        watcher: &mut dyn FnMut(&Event) -> ControlFlow<&'static str>,
    ) -> Result<Option<Trial>, Error> {
        let script = Script::new(self.specimen, self.staging, variations)?;
        let mut runner = self.runner.clone();
        runner.settings.build_options = Text(self.staging.options(&runner.settings.build_options));
        let (mut done, mut pieces, mut finding, mut lack) = (0, Vec::new(), None, None);
        // What a run shows is whole once a later run shows something, or the worker is done.
        let mut close = |done: &mut usize, pieces: &mut Vec<_>| {
            let known: Vec<_> = trials.iter().filter_map(Trial::memory).chain([&self.specimen.before]).collect();
            let left = self.assemble(&script.homes, variations[*done], std::mem::take(pieces), &known);
            trials.push(Trial::Ran(left));
            *done += 1;
        };
        let ran = runner.run(&script.trace, &Job::new(Mode::Observe), &mut |event| {
            if let ControlFlow::Break(reason) = watcher(&event) {
                lack = Some(reason.to_owned());
            }
            match event {
                Event::Memory(ObservedBytes { call, place, bytes }) => {
                    while done + 1 < script.acts.len() && call > script.acts[done].last {
                        close(&mut done, &mut pieces);
                    }
                    let act = &script.acts[done];
                    let after = place.filter(|place| call == act.launch && place.2 == Moment::After);
                    let read = act.reads.iter().find(|read| read.0 == call).map(|read| (read.1, read.2));
                    let place = after.map(|(owner, offset, _)| (owner, offset)).or(read);
                    pieces.extend(place.map(|(owner, offset)| (owner, offset, bytes)));
                }
                Event::Finding(found) => finding = Some(*found),
                Event::Lacking(note) => lack = Some(note.reason),
                _ => {}
            }
            if lack.is_some() { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        })?;
        if let Some(reason) = lack {
            return Ok(Some(Trial::NotRun(reason)));
        }
        let finding = ran.death.or(finding);
        while script.acts.get(done).is_some_and(|act| finding.as_ref().is_none_or(|finding| finding.call > act.last)) {
            close(&mut done, &mut pieces);
        }
        Ok(finding.map(|finding| match script.acts.get(done) {
            Some(act) if finding.call >= act.launch && finding.verdict.is_finding() => Trial::Failed(Box::new(finding)),
            _ => Trial::NotRun(trouble(&finding)),
        }))
    }

    /// Puts together what a run showed. A region that is as in `known` memory shares its bytes.
    fn assemble(
        &self,
        homes: &[Home],
        variation: Variation,
        pieces: Vec<(clreplay_format::ObjectId, u64, Vec<u8>)>,
        known: &[&Memory],
    ) -> Left {
        let mut left = Left { memory: Vec::new(), strays: Vec::new() };
        for (region, (home, before)) in homes.iter().zip(&self.specimen.before).enumerate() {
            let (guard, fill) = (home.guard as usize, variation.fill(Area::Guards, region).unwrap_or(0));
            let mut bytes = vec![fill; before.len() + 2 * guard];
            for (_, offset, piece) in pieces.iter().filter(|piece| piece.0 == home.owner) {
                let start = offset.checked_sub(home.start).map(|start| start as usize);
                if let Some(part) = start.and_then(|start| bytes.get_mut(start..start.checked_add(piece.len())?)) {
                    part.copy_from_slice(piece);
                }
            }
            for start in [0, guard + before.len()] {
                let zone = &bytes[start..start + guard];
                if *zone != vec![fill; guard] {
                    let ends =
                        [zone.iter().position(|byte| *byte != fill), zone.iter().rposition(|byte| *byte != fill)];
                    let [first, last] = ends.map(|at| (start + at.unwrap_or(0)) as i64 - guard as i64);
                    left.strays.push(Stray { region, bytes: first..=last });
                }
            }
            let inside = &bytes[guard..guard + before.len()];
            let same = known.iter().map(|memory| &memory[region]).rfind(|earlier| ***earlier == *inside);
            left.memory.push(same.cloned().unwrap_or_else(|| Rc::new(inside.to_vec())));
        }
        left
    }
}
