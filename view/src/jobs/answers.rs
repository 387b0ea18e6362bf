//! Answers the page's requests about jobs.

use super::request::BUNDLE;
use super::store::Job;
use crate::request::{Answer, Reply, Request, json};
use crate::viewer::Viewer;
use anyhow::{Context, ensure};
use serde::Deserialize;
use serde_json::Value;
use std::io;

#[derive(Deserialize)]
struct Id {
    id: u64,
}

fn describe(viewer: &Viewer, job: &Job) -> Value {
    job.describe(&viewer.commands, &viewer.edits)
}

pub fn start(viewer: &Viewer, request: &Request) -> Answer {
    json(describe(viewer, &*viewer.jobs.start(request.json()?, &viewer.edits)?))
}

pub fn list(viewer: &Viewer, _: &Request) -> Answer {
    json(Vec::from_iter(viewer.jobs.newest_first().iter().map(|job| describe(viewer, job))))
}

pub fn job(viewer: &Viewer, request: &Request) -> Answer {
    let job = viewer.jobs.get(request.parameters::<Id>()?.id)?;
    let mut fields = describe(viewer, &job);
    fields["result"] = job.result().filter(|_| fields["state"] == "done").cloned().into();
    json(fields)
}

pub fn cancel(viewer: &Viewer, request: &Request) -> Answer {
    viewer.jobs.get(request.json::<Id>()?.id)?.cancel();
    json(())
}

pub fn bundle(viewer: &Viewer, request: &Request) -> Answer {
    let job = viewer.jobs.get(request.parameters::<Id>()?.id)?;
    ensure!(job.result().is_some(), "that run has no result");
    let mut file = job.open(BUNDLE).context("that run wrote no bundle")?;
    Ok(Reply::File(BUNDLE.into(), Box::new(move |out| Ok(io::copy(&mut file, out).map(drop)?))))
}
