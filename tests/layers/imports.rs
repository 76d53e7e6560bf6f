//! Which files of a crate import which, read from its text.
//!
//! A name that is imported through a re-export counts for the file that defines it. Declaring a module
//! or re-exporting from it is no import, and test code is left out.

use std::collections::BTreeMap;

/// For each file, the files that it imports, each with one name that it takes from there.
pub(crate) type Graph = BTreeMap<String, BTreeMap<String, String>>;

type Segments = Vec<String>;

#[derive(Default)]
struct Module {
    children: Vec<String>,
    /// What each `use` brings into scope, by its name there. A glob is named `*`.
    names: Vec<(String, Segments)>,
    /// The paths of private `use` items, and those in the rest of the code.
    used: Vec<Segments>,
}

/// `read` gives the text of a file, by its path within the folder of `lib.rs` and `main.rs`.
pub(crate) fn graph(read: &dyn Fn(&str) -> Option<String>) -> Graph {
    let (mut modules, mut next) = (BTreeMap::new(), vec![Segments::new()]);
    while let Some(path) = next.pop() {
        let file = file_of(&path);
        let mut text = read(&file).unwrap_or_else(|| panic!("cannot read {file}"));
        if path.is_empty() {
            text.extend(read("main.rs"));
        }
        let module = Module::parse(&tokens(&text));
        next.extend(
            module
                .children
                .iter()
                .map(|child| [&path[..], std::slice::from_ref(child)].concat()),
        );
        modules.insert(path, module);
    }
    let imports_of = |(path, module): (&Segments, &Module)| {
        let import = |used: &Segments| {
            let target = resolve(&modules, path.clone(), used, 0).filter(|it| it != path)?;
            Some((file_of(&target), used.last()?.clone()))
        };
        (
            file_of(path),
            module.used.iter().filter_map(import).collect(),
        )
    };
    modules.iter().map(imports_of).collect()
}

fn file_of(module: &[String]) -> String {
    match module {
        [] => "lib.rs".to_owned(),
        _ => format!("{}.rs", module.join("/")),
    }
}

/// The module that defines what `path` names within the module `at`.
fn resolve(
    modules: &BTreeMap<Segments, Module>,
    mut at: Segments,
    path: &[String],
    depth: u8,
) -> Option<Segments> {
    for (index, segment) in path.iter().enumerate() {
        let module = modules.get(&at).filter(|_| depth < 8)?;
        let named = |name: &str| module.names.iter().find(|(it, _)| it == name);
        match segment.as_str() {
            "crate" => at.clear(),
            "super" => drop(at.pop()),
            "self" => {}
            _ if module.children.contains(segment) => at.push(segment.clone()),
            _ => {
                let path = match (named(segment), named("*")) {
                    (Some((_, target)), _) => [target, &path[index + 1..]].concat(),
                    (None, Some((_, glob))) if index == 0 => [glob, path].concat(),
                    _ => return (index > 0).then_some(at),
                };
                return resolve(modules, at, &path, depth + 1);
            }
        }
    }
    // A module that is only named defines nothing: the paths that start with it are what counts.
    None
}

impl Module {
    fn parse<'a>(mut tokens: &'a [&'a str]) -> Self {
        let (mut module, mut previous) = (Self::default(), "");
        while let [first, rest @ ..] = tokens {
            tokens = match tokens {
                ["#", "[", "cfg", "(", "test", ")", "]", item @ ..] => after_item(item),
                ["pub", "(", rest @ ..] => {
                    &rest[rest.iter().position(|it| *it == ")").unwrap() + 1..]
                }
                ["mod", name, ";", rest @ ..] => {
                    module.children.push(name.to_string());
                    rest
                }
                ["mod", _, "{", block @ ..] => {
                    // An inline module is a part of this file, which is its `super`.
                    let rest = after_item(tokens);
                    let inner = Self::parse(&block[..block.len() - rest.len() - 1]);
                    module.used.extend(inner.used.into_iter().map(|mut path| {
                        if path[0] == "super" {
                            path[0] = "self".to_owned();
                        }
                        path
                    }));
                    rest
                }
                ["use", tree @ ..] if tree[0] != "<" => {
                    module.parse_use(tree, Vec::new(), previous == "pub")
                }
                _ if is_word(first) && previous != "." => {
                    let (mut path, mut rest) = (vec![first.to_string()], rest);
                    while let ["::", segment, more @ ..] = rest {
                        path.push(segment.to_string());
                        rest = more;
                    }
                    module.used.push(path);
                    rest
                }
                _ => rest,
            };
            previous = first;
        }
        module
    }

    /// Reads one tree of a `use`, and gives the tokens after it.
    fn parse_use<'a>(
        &mut self,
        mut tokens: &'a [&'a str],
        mut path: Segments,
        is_public: bool,
    ) -> &'a [&'a str] {
        let mut alias = None;
        loop {
            tokens = match tokens {
                ["{", ..] => {
                    while tokens[0] != "}" && tokens[1] != "}" {
                        tokens = self.parse_use(&tokens[1..], path.clone(), is_public);
                    }
                    return &tokens[if tokens[0] == "}" { 1 } else { 2 }..];
                }
                ["as", name, rest @ ..] | [name @ "*", rest @ ..] => {
                    alias = Some(name.to_string());
                    rest
                }
                ["::" | "self", rest @ ..] => rest,
                [segment, rest @ ..] if is_word(segment) => {
                    path.push(segment.to_string());
                    rest
                }
                _ => break,
            };
        }
        self.used.extend((!is_public).then(|| path.clone()));
        self.names
            .extend(alias.or(path.last().cloned()).map(|name| (name, path)));
        tokens
    }
}

/// The tokens after the item or field that they start with.
fn after_item<'a>(tokens: &'a [&'a str]) -> &'a [&'a str] {
    let mut depth = 0;
    for (index, token) in tokens.iter().enumerate() {
        match (*token, depth) {
            ("}", 0) => return &tokens[index..],
            (";", 0) | ("}", 1) => return &tokens[index + 1..],
            ("{" | "(" | "[", _) => depth += 1,
            ("}" | ")" | "]", _) => depth -= 1,
            _ => {}
        }
    }
    &[]
}

fn is_word(token: &str) -> bool {
    token.starts_with(is_letter)
}

fn is_letter(letter: char) -> bool {
    letter.is_alphanumeric() || letter == '_'
}

/// Words and punctuation, without comments and literals of text.
fn tokens(mut text: &str) -> Vec<&str> {
    let mut tokens = Vec::new();
    while let Some(first) = text.chars().next() {
        let through = |start: usize, end: &str| {
            text[start..]
                .find(end)
                .map_or(text.len(), |it| start + it + end.len())
        };
        let raw = text.strip_prefix("br").or(text.strip_prefix('r'));
        let hashes = raw
            .and_then(|raw| raw.split_once('"'))
            .map(|(hashes, _)| hashes);
        let (length, is_token) = match first {
            _ if text.starts_with("//") => (through(0, "\n"), false),
            _ if text.starts_with("/*") => (through(2, "*/"), false),
            _ if text.starts_with("::") => (2, true),
            _ if let Some(hashes) = hashes.filter(|it| it.bytes().all(|byte| byte == b'#')) => {
                (through(through(0, "\""), &format!("\"{hashes}")), false)
            }
            '"' => {
                let mut is_escaped = true;
                let end = text.find(|letter| {
                    let is_end = letter == '"' && !is_escaped;
                    is_escaped = letter == '\\' && !is_escaped;
                    is_end
                });
                (end.unwrap() + 1, false)
            }
            '\'' if text.starts_with("'\\") => (through(3, "'"), false),
            '\'' if text.chars().nth(2) == Some('\'') => (through(1, "'"), false),
            _ if is_letter(first) => (text.find(|it| !is_letter(it)).unwrap_or(text.len()), true),
            _ => (first.len_utf8(), !first.is_whitespace()),
        };
        tokens.extend(is_token.then(|| &text[..length]));
        text = &text[length..];
    }
    tokens
}
