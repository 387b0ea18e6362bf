//! Drives Chromium as a user does, through WebDriver.

use crate::viewer::{poll, send};
use crate::{Lab, Running, Viewer, platform};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::path::PathBuf;

/// WebDriver's names for keys.
#[allow(missing_docs)]
pub mod key {
    pub const ENTER: &str = "\u{e007}";
    pub const ESCAPE: &str = "\u{e00c}";
    pub const END: &str = "\u{e010}";
    pub const RIGHT: &str = "\u{e014}";
    pub const DOWN: &str = "\u{e015}";
    pub const TAB: &str = "\u{e004}";
    /// It is held for the key that follows it.
    pub const CONTROL: &str = "\u{e009}";
}

/// A laptop's screen, less the browser's own bars.
const WINDOW: [u32; 2] = [1366, 700];

const FIND: &str = "return [...document.querySelectorAll(arguments[0])].find((it) => (it.closest('select') ?? it).checkVisibility() && it.textContent.includes(arguments[1])) ?? null";

/// The flags with which Chromium needs no display, and resolves no name, so that it reaches only this machine.
pub fn chromium_flags() -> impl Iterator<Item = &'static str> {
    let quiet = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
        --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server";
    let offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1";
    quiet.split_whitespace().chain([offline]).chain(platform::is_root().then_some("--no-sandbox"))
}

/// A page in Chromium. Elements are named by a CSS selector, and by some of their text.
pub struct Browser {
    session: String,
    downloads: PathBuf,
    page: RefCell<String>,
    _driver: Running,
}

impl Browser {
    /// Starts it, with its files in the lab's folder.
    #[track_caller]
    pub fn start(lab: &Lab) -> Self {
        let driver = lab.bare("chromedriver").arg("--port=0").env("TMPDIR", lab.folder());
        let mut driver = driver.timeout(3600).spawn();
        let said = driver.wait_for("successfully on port");
        let port = said.rsplit("on port ").next().unwrap_or_default().trim().trim_end_matches('.');
        let args = Vec::from_iter(chromium_flags());
        let downloads = lab.path("downloads");
        let prefs = json!({"download.default_directory": downloads, "profile.default_content_setting_values.automatic_downloads": 1});
        let wanted = json!({"goog:chromeOptions": {"args": args, "prefs": prefs}, "timeouts": {"script": null}, "goog:loggingPrefs": {"browser": "ALL"}});
        let mut browser = Self {
            session: format!("http://127.0.0.1:{port}/session"),
            downloads,
            page: RefCell::default(),
            _driver: driver,
        };
        let started = browser.command("", json!({"capabilities": {"alwaysMatch": wanted}}));
        browser.session += &format!("/{}", started["sessionId"].as_str().expect("a session has an id"));
        let size = json!({"width": WINDOW[0], "height": WINDOW[1], "deviceScaleFactor": 1, "mobile": false});
        browser.devtools("Emulation.setDeviceMetricsOverride", size);
        browser
    }

    /// Starts it on a viewer's first screen.
    #[track_caller]
    pub fn on(lab: &Lab, viewer: &Viewer) -> Self {
        let browser = Self::start(lab);
        browser.open(&viewer.address);
        browser
    }

    fn try_command(&self, path: &str, body: Value) -> Result<Value, String> {
        let method = if body.is_null() { "GET" } else { "POST" };
        let (status, answer) = send(method, &format!("{}{path}", self.session), &[], &body.to_string());
        let mut answer: Value = serde_json::from_slice(&answer).expect("WebDriver answers in JSON");
        if status == 200 { Ok(answer["value"].take()) } else { Err(format!("{path}: {}", answer["value"]["message"])) }
    }

    #[track_caller]
    fn command(&self, path: &str, body: Value) -> Value {
        self.try_command(path, body).unwrap_or_else(|error| panic!("{error}"))
    }

    fn devtools(&self, name: &str, params: Value) {
        self.command("/goog/cdp/execute", json!({"cmd": name, "params": params}));
    }

    /// Runs the body of a function in the page. A promise that it returns is awaited.
    #[track_caller]
    pub fn script(&self, script: &str, args: Value) -> Value {
        self.command("/execute/sync", json!({"script": script, "args": args}))
    }

    /// Loads a viewer's page.
    #[track_caller]
    pub fn open(&self, address: &str) {
        self.page.replace(address.into());
        self.command("/url", json!({"url": address}));
    }

    /// Goes to a screen of that page, such as `calls?call=7`.
    #[track_caller]
    pub fn go(&self, screen: &str) -> &Self {
        self.command("/url", json!({"url": format!("{}#/{screen}", self.page.borrow())}));
        self.settle()
    }

    /// Presses the browser's `back`, `forward` or `refresh`.
    #[track_caller]
    pub fn navigate(&self, button: &str) -> &Self {
        // The page writes small changes to its address a moment later.
        std::thread::sleep(std::time::Duration::from_millis(400));
        self.command(&format!("/{button}"), json!({}));
        self.settle()
    }

    /// Waits until the page has drawn all that it has asked for.
    #[track_caller]
    pub fn settle(&self) -> &Self {
        let is_idle = "return new Promise((done) => setTimeout(() => done(!!document.querySelector('main[aria-busy]') \
            && !document.querySelector('[aria-busy=true]')), 70))";
        poll(|| if self.script(is_idle, json!([])) == true { Ok(self) } else { Err(self.page_text()) })
    }

    fn page_text(&self) -> String {
        let text = self.script("return location.hash + '\\n' + document.body.innerText", json!([]));
        text.as_str().unwrap_or_default().into()
    }

    #[track_caller]
    fn find(&self, selector: &str, text: &str) -> Result<Value, String> {
        let found = Some(self.script(FIND, json!([selector, text]))).filter(|element| !element.is_null());
        found.ok_or_else(|| format!("no `{selector}` holds {text:?} in {}", self.page_text()))
    }

    /// Waits until an element has this text.
    #[track_caller]
    pub fn shows(&self, selector: &str, text: &str) -> &Self {
        poll(|| self.find(selector, text));
        self
    }

    /// The text of each element that there is now.
    pub fn texts(&self, selector: &str) -> Vec<String> {
        let all = self.script(
            "return [...document.querySelectorAll(arguments[0])].map((it) => it.textContent)",
            json!([selector]),
        );
        serde_json::from_value(all).expect("they are texts")
    }

    /// Waits until the elements have just these texts.
    #[track_caller]
    pub fn lists(&self, selector: &str, expected: &[&str]) -> &Self {
        poll(|| {
            Some(self.texts(selector))
                .filter(|texts| texts == expected)
                .ok_or_else(|| format!("{:?}", self.texts(selector)))
        });
        self
    }

    /// The page may replace an element at any moment, so the action is tried again.
    #[track_caller]
    fn act_on(&self, selector: &str, text: &str, action: &str, body: Value) -> &Self {
        poll(|| {
            let element = self.find(selector, text)?;
            let id = element.as_object().and_then(|it| it.values().next()?.as_str()).expect("an element has an id");
            self.try_command(&format!("/element/{id}/{action}"), body.clone())
        });
        self
    }

    /// Clicks a link or a button.
    #[track_caller]
    pub fn click(&self, text: &str) -> &Self {
        self.click_on("main a, main button", text)
    }

    /// Clicks any element.
    #[track_caller]
    pub fn click_on(&self, selector: &str, text: &str) -> &Self {
        self.act_on(selector, text, "click", json!({}))
    }

    /// Chooses from the list that has this name.
    #[track_caller]
    pub fn choose(&self, name: &str, text: &str) -> &Self {
        self.click_on(&format!("select[name={name}] option"), text)
    }

    /// Replaces the text of the field that has this name, and presses Enter.
    #[track_caller]
    pub fn enter(&self, name: &str, text: &str) -> &Self {
        let keys = format!("{}a\u{e000}\u{e003}{text}{}", key::CONTROL, key::ENTER);
        self.act_on(&format!("input[name={name}]"), "", "value", json!({"text": keys})).settle()
    }

    /// Presses keys, wherever the focus is.
    #[track_caller]
    pub fn press(&self, keys: &str) -> &Self {
        let (mut actions, mut held) = (Vec::new(), Vec::new());
        for key in keys.chars().map(String::from) {
            actions.push(json!({"type": "keyDown", "value": key}));
            held.push(json!({"type": "keyUp", "value": key}));
            if key != key::CONTROL {
                actions.extend(held.drain(..).rev());
            }
        }
        self.command("/actions", json!({"actions": [{"type": "key", "id": "keys", "actions": actions}]}));
        self
    }

    /// Clicks this many pixels from an element's middle.
    #[track_caller]
    pub fn click_at(&self, selector: &str, [x, y]: [i64; 2]) -> &Self {
        let moved = json!({"type": "pointerMove", "origin": poll(|| self.find(selector, "")), "x": x, "y": y});
        let actions = [moved, json!({"type": "pointerDown", "button": 0}), json!({"type": "pointerUp", "button": 0})];
        self.command("/actions", json!({"actions": [{"type": "pointer", "id": "mouse", "actions": actions}]}));
        self
    }

    /// The red, green and blue that a canvas has, this many pixels from its middle.
    pub fn colour_at(&self, selector: &str, [x, y]: [i64; 2]) -> Value {
        let read = "const it = document.querySelector(arguments[0]); return [...it.getContext('2d')\
            .getImageData(it.width / 2 + arguments[1], it.height / 2 + arguments[2], 1, 1).data].slice(0, 3)";
        self.script(read, json!([selector, x, y]))
    }

    /// Waits for a download.
    #[track_caller]
    pub fn downloaded(&self, name: &str) -> PathBuf {
        let path = self.downloads.join(name);
        poll(|| {
            path.metadata()
                .ok()
                .filter(|file| file.len() > 0)
                .ok_or_else(|| format!("no {name} in {}", self.page_text()))
        });
        path
    }

    /// Has the system prefer `light` or `dark`.
    pub fn prefer(&self, theme: &str) -> &Self {
        self.devtools(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": theme}]}),
        );
        if self.texts(".running").is_empty() { self.settle() } else { self }
    }

    /// Saves the screen in both themes, if `CLREPLAY_SCREENSHOTS` names a folder for that.
    pub fn screenshot(&self, name: &str) -> &Self {
        let Some(folder) = std::env::var_os("CLREPLAY_SCREENSHOTS").map(PathBuf::from) else { return self };
        for theme in ["dark", "light"] {
            let picture = self.prefer(theme).command("/screenshot", Value::Null);
            let picture = BASE64_STANDARD.decode(picture.as_str().unwrap_or_default()).expect("it is Base64");
            std::fs::write(folder.join(format!("{name}-{theme}.png")), picture).expect("the folder is there");
        }
        self
    }

    /// Asserts that no script has failed, that nothing was refused, and that the page reports no problem.
    #[track_caller]
    pub fn has_no_problem(&self) {
        let log = self.command("/se/log", json!({"type": "browser"}));
        let errors = log.as_array().into_iter().flatten().filter(|entry| entry["level"] == "SEVERE");
        // The server answers what it cannot do with this status, and the page shows why.
        let errors = Vec::from_iter(errors.filter(|entry| !entry["message"].to_string().contains("status of 400")));
        assert!(errors.is_empty(), "{errors:#?}");
        assert_eq!(self.texts(".problem"), [""]);
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        if !std::thread::panicking() {
            send("DELETE", &self.session, &[], "");
        }
    }
}
