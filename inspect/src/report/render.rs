//! Fills in the report's templates. Every value is escaped unless a filter here has made it safe.

use super::{Error, Report};
use crate::templates::engine;
use clreplay_format::Text;
use minijinja::{AutoEscape, Environment, HtmlEscape, Value, escape_formatter};
use std::fmt::Write;

impl Report {
    /// One page that needs no network, and runs no script.
    pub fn html(&self) -> Result<String, Error> {
        let mut engine = engine(AutoEscape::Html);
        engine.add_global("style", Value::from_safe_string(include_str!("page.css").into()));
        engine.add_filter("prose", |text: &str| {
            let text = visible(text);
            let spans = spans(&text).map(|(span, is_code)| match is_code {
                true => format!("<code>{}</code>", HtmlEscape(span)),
                false => HtmlEscape(span).to_string(),
            });
            Value::from_safe_string(spans.collect())
        });
        engine.add_filter("png", |base64: &str| Value::from_safe_string(format!("data:image/png;base64,{base64}")));
        engine.set_formatter(|out, state, value| match value.as_str().filter(|_| !value.is_safe()) {
            Some(text) => escape_formatter(out, state, &visible(text).into()),
            None => escape_formatter(out, state, value),
        });
        self.render(&engine, include_str!("page.html.jinja"))
    }

    /// Markdown to paste into an issue tracker.
    pub fn markdown(&self) -> Result<String, Error> {
        let mut engine = engine(AutoEscape::Custom("markdown"));
        engine.add_filter("fenced", |text: &str, language: &str| {
            Value::from_safe_string(fenced(&visible(text), language))
        });
        engine.add_filter("padded", |number: u32| Value::from(format!("{number:>5}")));
        engine.set_formatter(|out, _, value| {
            let text = value.to_string();
            Ok(out.write_str(&if value.is_safe() { text } else { inline(&text) })?)
        });
        self.render(&engine, include_str!("report.md.jinja"))
    }

    /// A redacted report loses its names and paths before anything is escaped, which would hide them from a search.
    fn render(&self, engine: &Environment, template: &str) -> Result<String, Error> {
        let Some(names) = &self.private_names else { return Ok(engine.render_str(template, self)?) };
        let mut fields = serde_json::to_value(self).map_err(std::io::Error::from)?;
        change_strings(&mut fields, &|text| names.removed_from_str(text));
        let text = engine.render_str(template, fields)?;
        names.search_file("the report", text.as_bytes()).map(|()| text)
    }
}

fn change_strings(value: &mut serde_json::Value, change: &dyn Fn(&str) -> String) {
    match value {
        serde_json::Value::String(text) => *text = change(text),
        serde_json::Value::Array(items) => items.iter_mut().for_each(|item| change_strings(item, change)),
        serde_json::Value::Object(fields) => fields.values_mut().for_each(|field| change_strings(field, change)),
        _ => {}
    }
}

/// The text with its control characters and direction overrides written as escapes, except for line ends.
fn visible(text: &str) -> String {
    text.lines().map(|line| Text::from(line).to_string()).collect::<Vec<_>>().join("\n")
}

/// Cuts a sentence into its spans, with whether each is a name between backticks. Only plain names count.
fn spans(mut text: &str) -> impl Iterator<Item = (&str, bool)> {
    std::iter::from_fn(move || {
        let is_plain =
            |name: &str| !name.is_empty() && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.=/ ".contains(c));
        let name = text.strip_prefix('`').and_then(|rest| rest.split_once('`')).filter(|(name, _)| is_plain(name));
        let end = text.char_indices().skip(1).find(|(_, c)| *c == '`').map_or(text.len(), |(at, _)| at);
        let (span, rest) = name.unwrap_or(text.split_at(end));
        text = rest;
        (!span.is_empty()).then_some((span, name.is_some()))
    })
}

/// Markdown for one line that reads as the text, wherever in a paragraph, list or table it stands.
fn inline(text: &str) -> String {
    let (text, mut line) = (visible(text).replace('\n', " "), String::new());
    for (span, is_code) in spans(text.trim()) {
        if is_code {
            // Two spans that touch would run their backticks together.
            _ = write!(line, "{}`{span}`", if line.ends_with('`') { " " } else { "" });
            continue;
        }
        for (at, c) in span.char_indices() {
            let (before, after) = (&span[..at], &span[at + c.len_utf8()..]);
            let is_in_word = before.ends_with(char::is_alphanumeric) && after.starts_with(char::is_alphanumeric);
            let opens_block = "#+-=".contains(c) && line.is_empty() && !after.starts_with(char::is_alphanumeric);
            let opens_link = (c == ':' && after.starts_with("//")) || (c == '.' && before.ends_with("www"));
            match c {
                '<' => line.push_str("&lt;"),
                '>' => line.push_str("&gt;"),
                '&' => line.push_str("&amp;"),
                _ if "\\`*[]|~$@".contains(c) || (c == '_' && !is_in_word) || opens_block || opens_link => {
                    line.extend(['\\', c])
                }
                _ => line.push(c),
            }
        }
    }
    line
}

/// A code block whose fence is longer than any run of backticks in it.
fn fenced(text: &str, language: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    format!("{fence}{language}\n{text}\n{fence}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markdown_keeps_names_and_escapes_markup() {
        assert_eq!(inline("`blur_x` of CL_TRUE"), "`blur_x` of CL_TRUE");
        assert_eq!(inline("# `<b>` | ![a](http://x)\n_y_"), r"\# \`&lt;b&gt;\` \| !\[a\](http\://x) \_y\_");
        assert_eq!(fenced("a\n````\nb", "c"), "`````c\na\n````\nb\n`````");
    }
}
