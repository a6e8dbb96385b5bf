//! Turns the parts of kernels into the text of a shader.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::fmt::Write;

use super::adapter::ARGUMENT_BYTES;
use super::kernel::{Access, Part};
use crate::num::DType;

const COMMON: &str = include_str!("common.wgsl");

/// The items that a kernel's `main` reaches.
pub struct Code {
    /// With its number at the end of every name, so that it can stand beside another kernel's.
    own: String,
    /// Its workgroup variables. Kernels that declare the same one share it.
    shared: Vec<String>,
    pub number: usize,
}

/// Cuts text into words and the single characters between them.
fn tokens(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        let first = text.chars().next()?;
        let len = if is_word(first) { text.find(|c| !is_word(c)).unwrap_or(text.len()) } else { first.len_utf8() };
        let token;
        (token, text) = text.split_at(len);
        Some(token)
    })
}

/// Each token, and whether it could name an item. One after a dot names a member.
fn references(text: &str) -> impl Iterator<Item = (&str, bool)> {
    tokens(text).scan("", |before, token| Some((token, std::mem::replace(before, token) != ".")))
}

/// The items of a source without comments, by name.
fn items(source: &str) -> HashMap<&str, &str> {
    let (mut items, mut start, mut depth) = (HashMap::new(), 0, 0);
    for (at, byte) in source.bytes().enumerate() {
        depth += i32::from(byte == b'{') - i32::from(byte == b'}');
        if depth == 0 && matches!(byte, b';' | b'}') {
            let item = source[start..=at].trim_start();
            // The name follows the keyword, which may be `var<private>`.
            let after_keyword = item.split_once(' ').map_or("", |(_, rest)| rest);
            items.extend(tokens(after_keyword).next().map(|name| (name, item)));
            start = at + 1;
        }
    }
    items
}

impl Code {
    pub fn new(parts: &[Part], number: usize) -> Self {
        let source = definitions(parts);
        let source: Vec<_> = source.lines().map(|line| line.split_once("//").map_or(line, |(code, _)| code)).collect();
        let source = source.join("\n");
        let items = items(&source);
        let bindings = parts.iter().filter_map(|part| match part {
            Part::Binding(hook, name) => Some((hook.0, name.0)),
            _ => None,
        });
        let bindings: HashMap<_, _> = bindings.collect();
        let is_shared = |item: &str| item.starts_with("var<workgroup>");

        let mut code = Self { own: String::new(), shared: Vec::new(), number };
        let (mut pending, mut reached) = (vec!["enter"], HashSet::new());
        while let Some(item) = pending.pop().map(|name| items[name]) {
            if is_shared(item) {
                code.shared.push(item.into());
                continue;
            }
            for (token, is_free) in references(item) {
                let token = bindings.get(token).filter(|_| is_free).map_or(token, |name| name);
                code.own += token;
                if let Some(named) = items.get(token).filter(|_| is_free) {
                    if !is_shared(named) {
                        _ = write!(code.own, "_{number}");
                    }
                    if token != "enter" && reached.insert(token) {
                        pending.push(token);
                    }
                }
            }
            code.own += "\n";
        }
        code
    }
}

/// Everything that the parts define, and `enter`, which fetches the arguments and calls `main`.
fn definitions(parts: &[Part]) -> String {
    let (mut source, mut variables) = (COMMON.to_owned(), Vec::new());
    for part in parts {
        match part {
            Part::Source(text) => source += text.0,
            Part::Generated(text) => _ = write!(source, "{}", text.recipe),
            Part::Constant(name, value) => _ = write!(source, "const {name} = {value}u;"),
            Part::Flag(name, value) => _ = write!(source, "const {name} = {value};"),
            Part::Number(name) => variables.push((name.to_string(), "u32")),
            Part::Real(name) => variables.push((name.to_string(), "f32")),
            Part::Tensor(access) => source += &accessors(access, &mut variables),
            Part::Binding(..) => {}
        }
        source += "\n";
    }
    let mut fetches = String::new();
    for (at, (name, kind)) in variables.iter().enumerate() {
        _ = writeln!(source, "var<private> {name}: {kind};");
        if at % 4 == 0 {
            _ = writeln!(fetches, "let quad{0} = arguments[first_quad + {0}u];", at / 4);
        }
        _ = writeln!(fetches, "{name} = bitcast<{kind}>(quad{}[{}]);", at / 4, at % 4);
    }
    source
        + &format!(
            "fn enter(first_quad: u32, the_group: u32, the_lane: u32) {{\n{fetches}main(the_group, the_lane); }}"
        )
}

/// What `common.wgsl` calls a type in the names of its functions, and the type that kernels hold it in.
fn names(dtype: DType) -> (&'static str, &'static str) {
    match dtype {
        DType::F32 => ("f32", "f32"),
        DType::F16 => ("f16", "f32"),
        DType::BF16 => ("bf16", "f32"),
        DType::Bool => ("mask", "f32"),
        DType::C32 => ("complex", "vec2f"),
        DType::Index => ("index", "u32"),
        DType::F64 | DType::C64 => unreachable!("no tensor of the GPU has {dtype}"),
    }
}

fn converted(value: &str, from: &str, to: &str) -> String {
    match (from, to) {
        _ if from == to => value.into(),
        ("vec2f", _) => format!("{to}({value}.x)"),
        (_, "vec2f") => format!("vec2f(f32({value}), 0.0)"),
        _ => format!("{to}({value})"),
    }
}

/// The functions that load and store a tensor. It adds their arguments in the order in which `Kernel` gives them.
fn accessors(access: &Access, variables: &mut Vec<(String, &'static str)>) -> String {
    let name = access.name;
    let mut variable = |suffix: String| {
        variables.push((format!("{name}_{suffix}"), "u32"));
        format!("{name}_{suffix}")
    };
    let (base, start) = (variable("base".into()), variable("start".into()));
    let (mut parameters, mut walk) = (String::new(), format!("var at_ = {start};"));
    for (index, &rank) in access.ranks.iter().enumerate() {
        let outer = variable(format!("stride{index}"));
        let inner = (1..rank).map(|axis| ["len", "stride"].map(|what| variable(format!("{what}{index}_{axis}"))));
        _ = write!(parameters, "index{index}_: u32, ");
        _ = write!(walk, " {{ var rest_ = index{index}_;");
        for [len, stride] in inner.collect::<Vec<_>>().iter().rev() {
            _ = write!(walk, " {{ let q_ = rest_ / {len}; at_ += (rest_ - q_ * {len}) * {stride}; rest_ = q_; }}");
        }
        _ = write!(walk, " at_ += rest_ * {outer}; }}");
    }
    let ((stored, held), (_, seen)) = (names(access.dtype), names(access.seen_as));
    let old = format!("load_{stored}({base}, at_)");
    let new = match (access.dtype, seen) {
        (DType::Bool, "vec2f") => "f32(is_nonzero(new_.x) || is_nonzero(new_.y))".into(),
        _ if access.accumulates => format!("{old} + {}", converted("new_", seen, held)),
        _ => converted("new_", seen, held),
    };
    let loaded = converted(&old, held, seen);
    format!(
        "fn {name}({parameters}) -> {seen} {{ {walk} return {loaded}; }}
fn set_{name}({parameters}new_: {seen}) {{ {walk} store_{stored}({base}, at_, {new}); }}"
    )
}

/// A shader that can run any of these kernels, on `slots` pages of `page_bytes`.
pub fn shader(codes: &[&Code], slots: usize, page_bytes: usize) -> String {
    let mut text = format!("@group(0) @binding(0) var<uniform> arguments: array<vec4u, {}>;\n", ARGUMENT_BYTES / 16);
    for slot in 0..slots {
        for (binding, name, element) in [(2 * slot + 1, "page", "u32"), (2 * slot + 2, "atomic_page", "atomic<u32>")] {
            _ = writeln!(
                text,
                "@group(0) @binding({binding}) var<storage, read_write> {name}{slot}: array<{element}>;"
            );
        }
    }
    let on_its_page = |statement: &str| {
        let branch = |slot: usize| {
            let own = statement.replace('#', &format!("{slot}[at - {}u]", slot * page_bytes / 4));
            let end = (slot + 1) * page_bytes / 4;
            if slot + 1 < slots { format!("if at < {end}u {{ {own} }} else ") } else { format!("{{ {own} }}") }
        };
        (0..slots).map(branch).collect::<String>()
    };
    _ = writeln!(
        text,
        "fn load_word(at: u32) -> u32 {{ var word: u32; {} return word; }}",
        on_its_page("word = page#;")
    );
    _ = writeln!(text, "fn store_word(at: u32, word: u32) {{ {} }}", on_its_page("page# = word;"));
    let store_bits = on_its_page("atomicAnd(&atomic_page#, ~mask); atomicOr(&atomic_page#, bits);");
    _ = writeln!(text, "fn store_bits(at: u32, mask: u32, bits: u32) {{ {store_bits} }}");

    text.extend(codes.iter().flat_map(|code| &code.shared).map(String::as_str).collect::<BTreeSet<_>>());
    text += "\nfn enter(kernel: u32, first_quad: u32, group: u32, lane: u32) {\n";
    for (kernel, code) in codes.iter().enumerate() {
        let test = if kernel + 1 < codes.len() { format!("if kernel == {kernel}u") } else { String::new() };
        let otherwise = if test.is_empty() { "" } else { "else" };
        _ = writeln!(text, "{test} {{ enter_{}(first_quad, group, lane); }} {otherwise}", code.number);
    }
    text += "}\n";
    text.extend(codes.iter().map(|code| code.own.as_str()));
    text + include_str!("entry.wgsl")
}
