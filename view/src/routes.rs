//! The questions that the page can ask. `page/api.d.ts` has the types of the answers.
//!
//! They are no part of clreplay's contract: the page comes from the same executable.

use crate::request::{Answer, Request};
use crate::viewer::Viewer;
use crate::{calls, jobs, memory, overview, sources, timeline};
use axum::http::Method;

pub type Route = fn(&Viewer, &Request) -> Answer;

/// A `GET` runs nothing and changes nothing, so no address, link or reload can start a job.
pub fn find(method: &Method, path: &str) -> Option<Route> {
    Some(match (method, path.strip_prefix("/api/")?) {
        (&Method::GET, "status") => overview::status,
        (&Method::GET, "overview") => overview::overview,
        (&Method::GET, "calls") => calls::list,
        (&Method::GET, "call") => calls::detail,
        (&Method::GET, "filters") => calls::choices,
        (&Method::GET, "timeline") => timeline::timeline,
        (&Method::GET, "builds") => sources::builds,
        (&Method::GET, "source") => sources::source,
        (&Method::POST, "edit") => sources::edit,
        (&Method::GET, "memory") => memory::describe,
        (&Method::GET, "memory/cells") => memory::cells,
        (&Method::GET, "memory/picture") => memory::picture,
        (&Method::GET, "memory/summary") => memory::summary,
        (&Method::GET, "memory/histogram") => memory::histogram,
        (&Method::GET, "memory/plot") => memory::plot,
        (&Method::GET, "memory/find") => memory::find,
        (&Method::GET, "memory/step") => memory::step,
        (&Method::GET, "memory/save") => memory::save,
        (&Method::GET, "jobs") => jobs::list,
        (&Method::GET, "job") => jobs::job,
        (&Method::GET, "bundle") => jobs::bundle,
        (&Method::POST, "job") => jobs::start,
        (&Method::POST, "cancel") => jobs::cancel,
        _ => return None,
    })
}
