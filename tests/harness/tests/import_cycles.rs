//! No files of the product import each other in a circle, apart from a module with its own parent.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use clreplay_harness::{Lab, Value};
use proc_macro2::{TokenStream, TokenTree};
use quote::ToTokens;
use syn::{Item, UseTree, Visibility};

/// An index into `Crate::modules`.
type ModuleId = usize;

#[derive(Default)]
struct Module {
    file: PathBuf,
    parent: Option<ModuleId>,
    /// What it declares or imports: the name (`*` for a glob), whether it is `pub`, and what it stands for.
    names: Vec<(String, bool, Binding)>,
    /// Every path in its code, and in its private `use` items.
    paths: BTreeSet<Vec<String>>,
}

enum Binding {
    Declared(Target),
    Imported(Vec<String>),
}

#[derive(Clone, Copy)]
enum Target {
    Module(ModuleId),
    ItemIn(ModuleId),
}

#[derive(Default)]
struct Crate {
    modules: Vec<Module>,
}

impl Crate {
    /// Adds a module, with those below it. `folder` holds their files. Without `inline` items, `file` is read.
    fn add(&mut self, file: &Path, folder: &Path, parent: Option<ModuleId>, inline: Option<Vec<Item>>) {
        let id = self.modules.len();
        self.modules.push(Module { file: file.to_owned(), parent, ..Module::default() });
        let read = || syn::parse_file(&fs::read_to_string(file).expect("the module has a file")).expect("it is Rust");
        for item in inline.unwrap_or_else(|| read().items) {
            let tokens = item.to_token_stream();
            let (name, visibility) = match item {
                Item::Mod(it) if it.attrs.iter().any(|a| a.meta.to_token_stream().to_string() == "cfg (test)") => {
                    continue;
                }
                Item::Mod(it) => {
                    let child = Binding::Declared(Target::Module(self.modules.len()));
                    self.modules[id].names.push((it.ident.to_string(), is_public(&it.vis), child));
                    let (folder, inline) = (folder.join(it.ident.to_string()), it.content.map(|(_, items)| items));
                    let own = [folder.join("mod.rs"), folder.with_extension("rs")].into_iter().find(|it| it.exists());
                    let file = if inline.is_some() { file } else { own.as_ref().expect("the module has a file") };
                    self.add(file, &folder, Some(id), inline);
                    continue;
                }
                Item::Use(it) => {
                    self.modules[id].import(&it.tree, &[], is_public(&it.vis));
                    continue;
                }
                Item::Const(it) => (Some(it.ident), it.vis),
                Item::Enum(it) => (Some(it.ident), it.vis),
                Item::Fn(it) => (Some(it.sig.ident), it.vis),
                Item::Static(it) => (Some(it.ident), it.vis),
                Item::Struct(it) => (Some(it.ident), it.vis),
                Item::Trait(it) => (Some(it.ident), it.vis),
                Item::Type(it) => (Some(it.ident), it.vis),
                Item::Union(it) => (Some(it.ident), it.vis),
                Item::Macro(it) => (it.ident, Visibility::Inherited),
                _ => (None, Visibility::Inherited),
            };
            let named = name.map(|it| (it.to_string(), is_public(&visibility), Binding::Declared(Target::ItemIn(id))));
            self.modules[id].names.extend(named);
            self.modules[id].scan(tokens);
        }
    }

    /// What `path` stands for in module `from`: nothing if it leaves the crate, or two things that share the name.
    fn resolve(&self, from: ModuleId, path: &[String], active: &mut Vec<(ModuleId, String)>) -> Vec<Target> {
        let mut found = vec![Target::Module(from)];
        for (position, name) in path.iter().enumerate() {
            // What follows a type is a variant or a method, and belongs to that type.
            let Some(&Target::Module(at)) = found.iter().find(|it| matches!(it, Target::Module(_))) else { break };
            found = match name.as_str() {
                "crate" => vec![Target::Module(0)],
                "super" => self.modules[at].parent.map(Target::Module).into_iter().collect(),
                "self" => vec![Target::Module(at)],
                _ => self.look_up(at, name, from, active),
            };
            // A name that cannot be found in a module of this crate is made there by a macro.
            if found.is_empty() && position > 0 {
                found.push(Target::ItemIn(at));
            }
        }
        found
    }

    /// One name in module `at`, as module `from` sees it. `active` keeps imports from being followed forever.
    fn look_up(&self, at: ModuleId, name: &str, from: ModuleId, active: &mut Vec<(ModuleId, String)>) -> Vec<Target> {
        let sees_private = std::iter::successors(Some(from), |&id| self.modules[id].parent).any(|id| id == at);
        let repeated = active.contains(&(at, name.to_owned()));
        active.push((at, name.to_owned()));
        let mut follow = |wanted: &str| -> Vec<Target> {
            let names = self.modules[at].names.iter().filter(|it| it.0 == wanted && (it.1 || sees_private));
            let targets = names.flat_map(|(.., binding)| match binding {
                Binding::Declared(target) => vec![*target],
                Binding::Imported(_) if repeated => Vec::new(),
                Binding::Imported(path) => self.resolve(at, path, active),
            });
            targets.collect()
        };
        let mut found = follow(name);
        if found.is_empty() {
            for glob in follow("*") {
                if let Target::Module(module) = glob {
                    found.extend(self.look_up(module, name, at, active));
                }
            }
        }
        active.pop();
        found
    }
}

impl Module {
    fn import(&mut self, tree: &UseTree, prefix: &[String], public: bool) {
        let with = |last: &syn::Ident| [prefix, &[last.to_string()]].concat();
        let (name, path) = match tree {
            UseTree::Path(it) => return self.import(&it.tree, &with(&it.ident), public),
            UseTree::Group(it) => return it.items.iter().for_each(|tree| self.import(tree, prefix, public)),
            UseTree::Name(it) if it.ident == "self" => (prefix[prefix.len() - 1].clone(), prefix.to_vec()),
            UseTree::Name(it) => (it.ident.to_string(), with(&it.ident)),
            UseTree::Rename(it) => (it.rename.to_string(), with(&it.ident)),
            UseTree::Glob(_) => ("*".to_owned(), prefix.to_vec()),
        };
        if !public {
            self.paths.insert(path.clone());
        }
        self.names.push((name, public, Binding::Imported(path)));
    }

    /// Finds paths in tokens rather than in the syntax tree, so that those inside macro calls count too.
    fn scan(&mut self, tokens: TokenStream) {
        use TokenTree::{Group, Ident, Punct};
        let is = |token: &TokenTree, wanted| matches!(token, Punct(it) if it.as_char() == wanted);
        let tokens: Vec<_> = tokens.into_iter().collect();
        let mut rest = &tokens[..];
        while let [first, tail @ ..] = rest {
            rest = tail;
            match (first, tail) {
                (Group(group), _) => self.scan(group.stream()),
                (dot, [next, ..]) if is(dot, '.') && !matches!(next, Group(_)) => rest = &tail[1..],
                (Ident(word), _) if word == "use" => {
                    let end = tail.iter().take_while(|token| !is(token, ';')).count();
                    if let Ok(tree) = syn::parse2(tail[..end].iter().cloned().collect()) {
                        self.import(&tree, &[], false);
                        rest = &tail[end..];
                    }
                }
                (Ident(word), _) => {
                    let mut path = vec![word.to_string()];
                    while let [a, b, Ident(next), tail @ ..] = rest
                        && is(a, ':')
                        && is(b, ':')
                    {
                        path.push(next.to_string());
                        rest = tail;
                    }
                    self.paths.insert(path);
                }
                _ => {}
            }
        }
    }
}

fn is_public(visibility: &Visibility) -> bool {
    !matches!(visibility, Visibility::Inherited)
}

/// The circles in the crate with this root file. Each has a line for every import that is part of it.
fn circles(root: &Path, workspace: &Path) -> Vec<String> {
    let mut tree = Crate::default();
    tree.add(root, root.parent().unwrap(), None, None);
    let file = |id: ModuleId| tree.modules[id].file.strip_prefix(workspace).unwrap().to_str().unwrap();

    let mut imports = BTreeMap::<_, BTreeSet<&str>>::new();
    for (id, module) in tree.modules.iter().enumerate() {
        let mut above = std::iter::successors(module.parent, |&id| tree.modules[id].parent).map(file);
        let parent = above.find(|&it| it != file(id));
        for path in &module.paths {
            for target in tree.resolve(id, path, &mut Vec::new()) {
                if let Target::ItemIn(other) = target
                    && file(other) != file(id)
                    && Some(file(other)) != parent
                {
                    let declared = |name: &&String| tree.modules[other].names.iter().any(|it| it.0 == **name);
                    let name = path.iter().rfind(declared).unwrap_or(&path[path.len() - 1]);
                    imports.entry((file(id), file(other))).or_default().insert(name);
                }
            }
        }
    }

    let reached_from = |start| {
        let (mut reached, mut pending) = (BTreeSet::new(), vec![start]);
        while let Some(at) = pending.pop() {
            pending.extend(imports.keys().filter(|&&(from, to)| from == at && reached.insert(to)).map(|it| it.1));
        }
        reached
    };
    // Files in one circle reach the same files, and no file of another circle does.
    let mut circles = BTreeMap::<_, String>::new();
    for (&(from, to), names) in &imports {
        let reached = reached_from(to);
        if reached.contains(from) {
            *circles.entry(reached).or_default() +=
                &format!("{from} -> {to}: {}\n", Vec::from_iter(names.clone()).join(", "));
        }
    }
    circles.into_values().collect()
}

#[test]
fn the_product_has_no_circles() {
    let arguments = ["metadata", "--no-deps", "--offline", "--format-version=1"];
    let output = Command::new(env!("CARGO")).args(arguments).output().unwrap();
    let metadata: Value = serde_json::from_slice(&output.stdout).expect("cargo describes the workspace");
    let workspace = Path::new(metadata["workspace_root"].as_str().unwrap());
    let packages = metadata["packages"].as_array().unwrap();
    let targets = packages.iter().flat_map(|package| package["targets"].as_array().unwrap());
    let roots = targets
        .filter(|target| !["test", "bench", "example", "custom-build"].contains(&target["kind"][0].as_str().unwrap()))
        .map(|target| Path::new(target["src_path"].as_str().unwrap()));
    let roots: Vec<_> = roots.filter(|root| !root.starts_with(workspace.join("tests"))).collect();
    for root in ["cli/main.rs", "capture/shim/src/lib.rs", "format/src/lib.rs"] {
        assert!(roots.contains(&&*workspace.join(root)), "{root} is not among {roots:?}");
    }
    let found: Vec<_> = roots.iter().flat_map(|root| circles(root, workspace)).collect();
    assert!(found.is_empty(), "{} circles of imports:\n\n{}", found.len(), found.join("\n"));
}

#[test]
fn a_planted_circle_is_found() {
    let with = |file: &str, planted: &str| {
        let lab = Lab::new();
        for (name, text) in [
            ("lib.rs", "mod high; mod low; pub use high::*; pub use low::Low;"),
            ("high.rs", "mod inner; pub use inner::Inner as Renamed; use crate::Low; pub struct High(Low);"),
            ("high/inner.rs", "use super::High; pub struct Inner(High, crate::low::Low);"),
            ("low.rs", "pub struct Low; #[cfg(test)] mod tests { use crate::High; }"),
        ] {
            lab.write(name, format!("{text} {}", if name == file { planted } else { "" }));
        }
        circles(&lab.path("lib.rs"), lab.folder()).concat()
    };
    assert_eq!(with("high.rs", "fn with_its_child(_: inner::Inner) {}"), "");
    assert_eq!(with("low.rs", "pub use crate::high::High;"), "");
    for planted in [
        "use crate::high::High;",
        "use crate::High;",
        "use super::*; fn f(_: High) {}",
        "use crate::high; fn f(_: high::High) {}",
        "pub use crate::High; fn f(_: High) {}",
        "fn f() { use crate::{Low, high::High}; }",
        "fn f() { println!(\"{}\", super::High::new()); }",
    ] {
        assert_eq!(with("low.rs", planted), "high.rs -> low.rs: Low\nlow.rs -> high.rs: High\n", "{planted}");
    }
    let through_reexports = "high/inner.rs -> low.rs: Low\nlow.rs -> high/inner.rs: Renamed\n";
    assert_eq!(with("low.rs", "use crate::Renamed;"), through_reexports);
}
