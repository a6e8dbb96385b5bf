//! Which file of `src` imports which. A path is followed through re-exports to the file that defines its item.
//!
//! It reads paths, so it does not see the call of a method that another file defines.

use std::collections::{BTreeMap, BTreeSet};

/// The names from the crate's root down, or those of a path as it is written.
type Path = Vec<String>;

/// What one file says.
#[derive(Default)]
struct Module {
    /// The path that each `use` gives a name to.
    bound: BTreeMap<String, Path>,
    /// Those names that a glob does not pass on.
    private: BTreeSet<String>,
    globs: Vec<Path>,
    defined: BTreeSet<String>,
    /// Every path but those that it only re-exports.
    used: Vec<Path>,
}

/// Words and single marks, without comments, strings and unit tests.
fn tokens(source: &str) -> Vec<&str> {
    let mut rest = source.split("#[cfg(test)]\nmod tests {").next().unwrap().trim_start();
    let mut tokens = Vec::new();
    while let Some(first) = rest.chars().next() {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let len = match first {
            '/' if rest.starts_with("//") => rest.find('\n').unwrap_or(rest.len()),
            ':' if rest.starts_with("::") => 2,
            '\'' if rest.starts_with("'\"'") => 3,
            '"' => {
                let mut end = 1;
                while rest.as_bytes()[end] != b'"' {
                    end += if rest.as_bytes()[end] == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            _ if is_word(first) => rest.find(|c| !is_word(c)).unwrap_or(rest.len()),
            _ => first.len_utf8(),
        };
        tokens.extend(Some(&rest[..len]).filter(|token| !token.starts_with("//") && !token.starts_with('"')));
        rest = rest[len..].trim_start();
    }
    tokens
}

fn is_name(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_')
}

/// Takes a path from the start of `tokens`, or a tree of them, and lists each with the name that a `use` would give it.
fn take_paths(tokens: &mut &[&str], mut path: Path, found: &mut Vec<(String, Path)>) {
    while let [first, rest @ ..] = *tokens {
        if *first == "{" {
            // Each branch follows the opening brace or a comma.
            while tokens.split_off_first() != Some(&"}") {
                if tokens[0] != "}" {
                    take_paths(tokens, path.clone(), found);
                }
            }
            return;
        } else if !is_name(first) && *first != "*" {
            break;
        }
        path.extend((*first != "self").then(|| first.to_string()));
        *tokens = rest.strip_prefix(&["::"]).unwrap_or(rest);
        if tokens.len() == rest.len() {
            break;
        }
    }
    let mut name = path.last().cloned();
    if let ["as", alias, rest @ ..] = *tokens {
        (name, *tokens) = (Some(alias.to_string()), rest);
    }
    found.extend(name.map(|name| (name, path)));
}

impl Module {
    fn read(source: &str) -> Self {
        let (tokens, mut module) = (tokens(source), Self::default());
        let (mut rest, mut before) = (&tokens[..], "");
        while let [first, after @ ..] = rest {
            let mut found = Vec::new();
            if *first == "use" && after[0] != "<" {
                rest = after;
                take_paths(&mut rest, Path::new(), &mut found);
                for (name, path) in found {
                    if before != "pub" && before != ")" {
                        module.used.push(path.clone());
                        module.private.insert(name.clone());
                    }
                    match path.split_last() {
                        Some((last, parent)) if last == "*" => module.globs.push(parent.to_vec()),
                        _ => _ = module.bound.insert(name, path),
                    }
                }
            } else if ["fn", "struct", "enum", "trait", "type", "const", "static"].contains(&before)
                || (after.first() == Some(&"=") && first.starts_with(char::is_uppercase))
            {
                // The second form is a row of the rule table.
                module.defined.insert(first.to_string());
                rest = after;
            } else if is_name(first) && after.first() == Some(&"::") && before != "::" {
                take_paths(&mut rest, Path::new(), &mut found);
                module.used.extend(found.into_iter().map(|(_, path)| path));
            } else {
                module
                    .used
                    .extend((is_name(first) && before != "." && before != "mod").then(|| vec![first.to_string()]));
                rest = after;
            }
            before = tokens[tokens.len() - rest.len() - 1];
        }
        module
    }
}

pub struct Imports(BTreeMap<Path, Module>);

impl Imports {
    /// Takes the path of each file within `src`, and its text.
    pub fn read<'a>(files: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let module_path = |file: &str| {
            let names = file.trim_end_matches(".rs").split('/');
            names.filter(|name| !["mod", "lib"].contains(name)).map(String::from).collect()
        };
        Self(files.into_iter().map(|(file, source)| (module_path(file), Module::read(source))).collect())
    }

    /// The module that defines what `path` means in the module `at`. `None` for a module, or for what is not the crate's.
    fn definer(&self, at: &[String], path: &[String]) -> Option<Path> {
        let ((name, rest), module) = (path.split_first()?, self.0.get(at)?);
        let child = [at, &path[..1]].concat();
        match name.as_str() {
            "crate" => self.item(&[], rest),
            "super" => self.item(at.split_last()?.1, rest),
            _ if !rest.is_empty() && self.0.contains_key(&child) => self.item(&child, rest),
            _ if module.defined.contains(name) && (rest.is_empty() || !module.bound.contains_key(name)) => {
                Some(at.to_vec())
            }
            _ => match module.bound.get(name).filter(|full| full[0] != *name || self.0.contains_key(&child)) {
                Some(full) if full.len() > 1 => self.definer(at, &[full, rest].concat()),
                Some(_) => Some(at.to_vec()),
                None => {
                    let passes_on = |own: &Path| self.0.get(own).is_some_and(|own| !own.private.contains(name));
                    let globs = module.globs.iter().map(|glob| [at, glob].concat());
                    globs.filter(passes_on).find_map(|own| self.definer(&own, path))
                }
            },
        }
    }

    /// The same for a path that is known to lead into `module`, which a macro may have given the item.
    fn item(&self, module: &[String], path: &[String]) -> Option<Path> {
        let is_module = path.is_empty() || self.0.contains_key(&[module, path].concat());
        self.definer(module, path).or_else(|| (!is_module).then(|| module.to_vec()))
    }

    /// Each pair of a module and another that it imports from.
    pub fn pairs(&self) -> BTreeSet<(String, String)> {
        let used = self.0.iter().flat_map(|(at, module)| module.used.iter().map(move |path| (at, path)));
        let pairs = used.filter_map(|(at, path)| Some((at.join("::"), self.definer(at, path)?.join("::"))));
        // All that the root seems to define are exported macros.
        pairs.filter(|(from, to)| from != to && !to.is_empty()).collect()
    }
}

/// Those of the pairs that are part of a circle.
pub fn in_circles(pairs: &BTreeSet<(String, String)>) -> Vec<String> {
    let reaches = |start: &String, goal: &String| {
        let (mut pending, mut seen) = (vec![start], BTreeSet::new());
        while let Some(next) = pending.pop() {
            if seen.insert(next) {
                let own = pairs.range((next.clone(), String::new())..).take_while(|(from, _)| from == next);
                pending.extend(own.map(|(_, to)| to));
            }
        }
        seen.contains(goal)
    };
    pairs.iter().filter(|(from, to)| reaches(to, from)).map(|(from, to)| format!("{from} imports {to}")).collect()
}

#[test]
fn a_circle_is_seen_however_it_is_written() {
    let circle = |last: &str| {
        let files = [
            ("lib.rs", "mod a; mod b; pub use a::One;"),
            ("a/mod.rs", "mod one; pub use one::{One, make as build}; pub use two::*;"),
            ("a/one.rs", "use crate::b::{self, Other}; pub struct One; pub fn make() {}"),
            ("a/two.rs", "pub fn two() { super::build() }"),
            ("b.rs", &format!("pub struct Other; {last}")),
        ];
        in_circles(&Imports::read(files).pairs())
    };
    for last in ["use crate::One;", "use super::a::{\n    build,\n};", "use crate::a as x; fn f() { x::build() }"] {
        assert_eq!(circle(last), ["a::one imports b", "b imports a::one"], "{last}");
    }
    assert_eq!(circle("fn f() { $crate::a::two::<f32>() }").len(), 3);
    assert_eq!(circle("use crate::a::two;\nfn f() { two::two() }").len(), 3);
    assert!(circle("// crate::One\nconst TEXT: &str = \"\\\" crate::One\"; use std::One;").is_empty());
}
