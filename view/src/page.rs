//! The files of the page, which the executable carries.

macro_rules! files {
    ($($name:literal)*) => {
        &[$(($name, include_str!(concat!("../page/", $name)))),*]
    };
}

const FILES: &[(&str, &str)] = files! {
    "address.js" "canvas.js" "dom.js" "format.js" "icon.svg" "index.html" "links.js" "main.js" "scroller.js" "server.js"
    "widgets.js" "calls/detail.js" "calls/filters.js" "calls/list.js" "calls/screen.js" "memory/answers.js"
    "memory/bitmap.js" "memory/chart.js" "memory/controls.js" "memory/heading.js" "memory/histogram.js"
    "memory/legend.js" "memory/marks.js" "memory/picture.js" "memory/plot.js" "memory/screen.js" "memory/shown.js"
    "memory/table.js" "memory/value.js" "memory/work_item.js" "overview/screen.js" "run/explanation.js" "run/finding.js"
    "run/jobs.js" "run/result.js" "run/screen.js" "run/settings.js" "shell/commands.js" "shell/header.js"
    "shell/keys.js" "shell/problems.js" "shell/status.js" "source/build_log.js" "source/code.js" "source/highlight.js"
    "source/lines.js" "source/screen.js" "style/base.css" "style/calls.css" "style/memory.css" "style/run.css"
    "style/shell.css" "style/source.css" "timeline/draw.js" "timeline/screen.js"
};

/// The type and the text of the file at a path.
pub fn file(path: &str) -> Option<(&'static str, &'static str)> {
    let wanted = if path == "/" { "index.html" } else { path.strip_prefix('/')? };
    let (name, text) = FILES.iter().find(|(name, _)| *name == wanted)?;
    let kind = match name.rsplit('.').next() {
        Some("html") => "text/html; charset=utf-8",
        Some("css") => "text/css; charset=utf-8",
        Some("svg") => "image/svg+xml",
        _ => "text/javascript; charset=utf-8",
    };
    Some((kind, text))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_file_that_the_page_names_is_carried() {
        let mut named = 0;
        for (name, text) in FILES {
            let imports = text.split("from \"").skip(1).filter(|_| name.ends_with(".js"));
            let links = text.lines().filter_map(|line| line.split_once(" href=\"").or(line.split_once(" src=\"")));
            for target in imports.chain(links.map(|(_, rest)| rest)).filter_map(|rest| rest.split('"').next()) {
                let folder = name.rsplit_once('/').filter(|_| !target.starts_with("../")).map(|(folder, _)| folder);
                let path = ["", folder.unwrap_or_default(), target.trim_start_matches(['.', '/'])].join("/");
                assert!(file(&path.replace("//", "/")).is_some(), "{name} needs {target}");
                named += 1;
            }
        }
        assert!(named > FILES.len());
    }
}
