//! CEL expressions over JSON values.
//!
//! Values cross by hand rather than through serde, which would make `3` a `uint` that cannot be
//! added to the literal `1`. The crate has no type checker, so the names in an expression are
//! checked here, when the file is read rather than on the first object.

mod cost;

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};
use std::thread;

use cel::common::ast::{CallExpr, EntryExpr, Expr};
use cel::objects::{Key, OptionalValue};
use cel::{Context, Env, ExecutionError, IdedExpr, extensions};
use serde_json::Value;

use super::mistake::nearest;
use crate::api::{compute, text};
use cost::MAX_COST;

/// The parser recurses in large frames, so it gets a bounded input and a stack of its own.
const MAX_LENGTH: usize = 4096;
const OWN_STACK: usize = 128 << 20;

/// The interpreter recurses too, and this many levels fit the stack of any thread. Counting the cost
/// can double them, and then the expression gets a stack of its own as well.
const MAX_DEPTH: usize = 32;

/// What starting a thread adds to the cost of an expression.
const OWN_STACK_COST: usize = 50;

/// What an object's expressions may cost on a thread that serves other connections.
const MAX_INLINE_COST: usize = 20_000;

const TYPE_NAMES: [&str; 10] = [
    "bool",
    "bytes",
    "double",
    "int",
    "list",
    "map",
    "null_type",
    "string",
    "type",
    "uint",
];

/// Only for suggestions: the environment knows more.
const USUAL_FUNCTIONS: &str = "contains double duration endsWith exists filter fromJson has int join lowerAscii map \
    matches orValue replace size sort split startsWith string substring toJson trim upperAscii";

static ENVIRONMENT: LazyLock<Arc<Env>> = LazyLock::new(|| {
    let mut environment = Env::stdlib();
    for extension in [
        extensions::strings,
        extensions::lists,
        extensions::math,
        extensions::encoders,
        cost::extension,
    ] {
        environment
            .add_extension(extension)
            .expect("the extensions do not clash");
    }
    Arc::new(environment)
});

#[derive(Debug)]
pub(super) struct Expression {
    source: String,
    /// Instrumented to count its cost.
    tree: IdedExpr,
    needs_own_stack: bool,
}

/// What is wrong with an expression, and what to do.
pub(super) struct Invalid {
    pub(super) problem: String,
    pub(super) suggestion: String,
}

impl Invalid {
    fn too_large(problem: String) -> Self {
        Self {
            problem,
            suggestion: "split it into several steps".to_owned(),
        }
    }
}

impl Expression {
    pub(super) fn compile(source: &str) -> Result<Self, Invalid> {
        if source.len() > MAX_LENGTH {
            return Err(Invalid::too_large(format!(
                "is longer than {MAX_LENGTH} bytes"
            )));
        }
        let outcome = on_own_stack(|| Self::parse(source));
        outcome.unwrap_or_else(|| Err(Invalid::too_large("could not be parsed".to_owned())))
    }

    fn parse(source: &str) -> Result<Self, Invalid> {
        let program = ENVIRONMENT.compile(source).map_err(|errors| {
            let first = errors.errors.first();
            let detail = first.map(|error| format!(" at column {}: {}", error.pos.1, text::excerpt(&error.msg)));
            Invalid {
                problem: format!("is not valid CEL{}", detail.unwrap_or_default()),
                suggestion: "check its brackets and quotes; after `>-` YAML leaves the following lines as they are".to_owned(),
            }
        })?;
        check_tree(program.expression(), &["self"], MAX_DEPTH)?;
        let mut tree = program.expression().clone();
        cost::instrument(&mut tree, is_qualified);
        Ok(Self {
            source: source.to_owned(),
            needs_own_stack: check_tree(&tree, &["self"], MAX_DEPTH).is_err(),
            tree,
        })
    }

    /// `null` stands for no value, also for an empty optional. `spent` is what the conversion of
    /// this object has cost so far, and grows.
    pub(super) fn evaluate(&self, input: &Value, spent: &mut usize) -> Result<Value, String> {
        let run = || {
            let mut context = context();
            context.add_variable_from_value("self", to_cel(input));
            context.resolve(&self.tree)
        };
        // One object must not take a whole list or watch down with it.
        let metered = |limit| cost::metered(limit, || catch_unwind(AssertUnwindSafe(run)));
        let within = |limit: usize| match self.needs_own_stack {
            true => {
                let limit = limit.checked_sub(OWN_STACK_COST)?;
                let (result, cost) = on_own_stack(|| metered(limit))??;
                Some((result, cost + OWN_STACK_COST))
            }
            false => metered(limit),
        };
        let inline = MAX_INLINE_COST.checked_sub(*spent).and_then(within);
        let outcome = inline.or_else(|| compute::run(compute::LONG, || within(MAX_COST - *spent)));
        let (result, cost) = outcome.ok_or_else(|| {
            format!(
                "the expressions cost more than the limit of {MAX_COST} for one object; \
                 shorten its lists, or avoid a loop inside a loop"
            )
        })?;
        *spent += cost;
        let result = result.map_err(|_| "the expression crashed")?;
        from_cel(&result.map_err(|error| self.explain(&error))?)
    }

    /// Most of the crate's messages quote values, which may be credentials. These never do.
    fn explain(&self, error: &ExecutionError) -> String {
        use ExecutionError as Error;
        match error {
            Error::NoSuchKey(key) if self.source.contains(key.as_str()) => {
                format!("the field `{}` is absent", text::excerpt(key))
            }
            Error::NoSuchKey(_) => "a map lacks the key that is looked up".to_owned(),
            Error::UnsupportedBinaryOperator(operator, left, right) => {
                let (left, right) = (left.type_of(), right.type_of());
                format!("`{operator}` does not work on {left} and {right}")
            }
            Error::ValuesNotComparable(left, right) => {
                let (left, right) = (left.type_of(), right.type_of());
                format!("{left} cannot be compared with {right}")
            }
            Error::FunctionError { function, .. } => {
                format!("`{function}` does not accept the value that it was given")
            }
            Error::UnexpectedType { want, .. } => format!("a value is not of type {want}"),
            Error::DivisionByZero(_) | Error::RemainderByZero(_) => "it divides by zero".to_owned(),
            Error::Overflow(operator, ..) => format!("`{operator}` overflows"),
            Error::IndexOutOfBounds(_) => "an index is outside its list".to_owned(),
            Error::DuplicateKey(_) => "a map gets the same key twice".to_owned(),
            // These name only types and parts of the expression.
            Error::NoSuchOverload(_)
            | Error::UndeclaredReference(_)
            | Error::InvalidArgumentCount { .. } => error.to_string(),
            _ => "an operation does not work on the type of its value".to_owned(),
        }
    }
}

/// `None` if no thread could be started, or `work` panicked.
fn on_own_stack<T: Send>(work: impl FnOnce() -> T + Send) -> Option<T> {
    thread::scope(|scope| {
        let builder = thread::Builder::new().stack_size(OWN_STACK);
        builder.spawn_scoped(scope, work).ok()?.join().ok()
    })
}

fn context() -> Context<'static, 'static> {
    let mut context = Context::with_env(Arc::clone(&ENVIRONMENT));
    let to_json = |value: cel::Value| match from_cel(&value) {
        Ok(json) => Ok(cel::Value::from(json.to_string())),
        Err(problem) => Err(ExecutionError::function_error("toJson", problem)),
    };
    let from_json = |text: Arc<String>| match serde_json::from_str(&text) {
        Ok(json) => Ok(to_cel(&json)),
        Err(error) => Err(ExecutionError::function_error("fromJson", error)),
    };
    // Should CEL gain functions of these names, its own are used.
    context.add_function("toJson", to_json).ok();
    context.add_function("fromJson", from_json).ok();
    context
}

fn to_cel(value: &Value) -> cel::Value {
    match value {
        Value::Null => cel::Value::Null,
        Value::Bool(flag) => (*flag).into(),
        Value::Number(number) => match (number.as_i64(), number.as_u64()) {
            (Some(signed), _) => signed.into(),
            (None, Some(large)) => large.into(),
            (None, None) => number.as_f64().unwrap_or_default().into(),
        },
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => cel::Value::List(Arc::new(items.iter().map(to_cel).collect())),
        Value::Object(map) => {
            let entries = map
                .iter()
                .map(|(key, value)| (Key::from(key.clone()), to_cel(value)));
            cel::Value::Map(cel::objects::Map {
                map: Arc::new(entries.collect::<HashMap<_, _>>()),
            })
        }
    }
}

/// CEL's maps have no order. Sorted keys make the same object convert to the same bytes.
fn from_cel(value: &cel::Value) -> Result<Value, String> {
    Ok(match value {
        cel::Value::Null => Value::Null,
        cel::Value::Bool(flag) => (*flag).into(),
        cel::Value::Int(number) => (*number).into(),
        cel::Value::UInt(number) => (*number).into(),
        cel::Value::Float(number) if number.is_finite() => (*number).into(),
        cel::Value::Float(_) => return Err("the result is not a finite number".to_owned()),
        cel::Value::String(text) => text.as_str().into(),
        cel::Value::List(items) => items.iter().map(from_cel).collect::<Result<_, _>>()?,
        cel::Value::Map(map) => {
            let entries = map.map.iter().map(|(key, value)| match key {
                Key::String(key) => Ok((key.to_string(), from_cel(value)?)),
                _ => Err("the result has a map whose keys are not strings".to_owned()),
            });
            let mut entries = entries.collect::<Result<serde_json::Map<_, _>, _>>()?;
            entries.sort_keys();
            entries.into()
        }
        other => match <&OptionalValue>::try_from(other) {
            Ok(optional) => optional.value().map_or(Ok(Value::Null), from_cel)?,
            Err(_) => {
                return Err(format!(
                    "JSON has no {}; convert it, as with string()",
                    other.type_of()
                ));
            }
        },
    })
}

fn check_tree(expression: &IdedExpr, variables: &[&str], depth: usize) -> Result<(), Invalid> {
    let too_deep = || Invalid::too_large(format!("nests more than {MAX_DEPTH} operations"));
    let depth = depth.checked_sub(1).ok_or_else(too_deep)?;
    let check = |inner| check_tree(inner, variables, depth);
    match &expression.expr {
        Expr::Ident(name)
            if variables.contains(&name.as_str()) || TYPE_NAMES.contains(&name.as_str()) =>
        {
            Ok(())
        }
        Expr::Ident(name) => Err(Invalid {
            problem: format!("uses the unknown variable `{name}`"),
            suggestion: "the value of the step's field is `self`; several fields are `self.NAME`"
                .to_owned(),
        }),
        Expr::Call(call) => {
            if !is_qualified(call) {
                check_function(&call.func_name)?;
                call.target.as_deref().map_or(Ok(()), check)?;
            }
            call.args.iter().try_for_each(check)
        }
        Expr::Comprehension(each) => {
            let bound = [
                Some(&each.iter_var),
                each.iter_var2.as_ref(),
                Some(&each.accu_var),
            ];
            let inside: Vec<&str> = bound
                .into_iter()
                .flatten()
                .map(String::as_str)
                .chain(variables.iter().copied())
                .collect();
            [&each.iter_range, &each.accu_init]
                .into_iter()
                .try_for_each(check)?;
            [&each.loop_cond, &each.loop_step, &each.result]
                .into_iter()
                .try_for_each(|inner| check_tree(inner, &inside, depth))
        }
        Expr::List(list) => list.elements.iter().try_for_each(check),
        Expr::Map(map) => map.entries.iter().try_for_each(|entry| match &entry.expr {
            EntryExpr::MapEntry(entry) => check(&entry.key).and_then(|()| check(&entry.value)),
            EntryExpr::StructField(field) => check(&field.value),
        }),
        Expr::Select(select) => check(&select.operand),
        Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => Ok(()),
    }
}

/// Whether the call's target is the first half of a function's name, as in `math.greatest`.
fn is_qualified(call: &CallExpr) -> bool {
    matches!(
        call.target.as_deref().map(|target| &target.expr),
        Some(Expr::Ident(namespace)) if is_function(&format!("{namespace}.{}", call.func_name))
    )
}

fn check_function(name: &str) -> Result<(), Invalid> {
    let is_operator = !name.chars().all(char::is_alphanumeric);
    if is_operator || USUAL_FUNCTIONS.split(' ').any(|usual| usual == name) || is_function(name) {
        return Ok(());
    }
    let suggestion = match nearest(name, USUAL_FUNCTIONS.split(' ')) {
        Some(usual) => format!("did you mean `{usual}`?"),
        None => "there are CEL's standard functions, its string, list, math and base64 extensions, toJson and fromJson".to_owned(),
    };
    Err(Invalid {
        problem: format!("uses the unknown function `{name}`"),
        suggestion,
    })
}

/// The environment does not list its functions, but it refuses a second one of the same name.
fn is_function(name: &str) -> bool {
    Context::with_env(Arc::clone(&ENVIRONMENT))
        .add_function(name, |same: i64| same)
        .is_err()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn evaluate(source: &str, input: Value) -> Result<Value, String> {
        Expression::compile(source)
            .map_err(|invalid| invalid.problem)?
            .evaluate(&input, &mut 0)
    }

    #[test]
    fn json_values_behave_as_in_a_crds_own_rules() {
        let cases = [
            ("self + 1", json!(2), json!(3)),
            ("self - 5", json!(2), json!(-3)),
            ("self * 2.0", json!(0.25), json!(0.5)),
            ("self", json!(u64::MAX), json!(u64::MAX)),
            ("self.?a.orValue('none')", json!({}), json!("none")),
            ("self.?a.or(optional.of(1))", json!({}), json!(1)),
            (
                "self.?a.optMap(a, a + 1).hasValue()",
                json!({"a": 1}),
                json!(true),
            ),
            ("self.?a", json!({}), json!(null)),
            ("{?'a': self.?a, 'b': 1}", json!({}), json!({"b": 1})),
            (
                "type(self) == string ? self.split(',') : []",
                json!("a,b"),
                json!(["a", "b"]),
            ),
            (
                "self.map(k, k).sort().map(k, self[k])",
                json!({"b": 2, "a": 1}),
                json!([1, 2]),
            ),
            (
                "self.sortBy(x, x.n).map(x, x.n)",
                json!([{"n": 2}, {"n": 1}]),
                json!([1, 2]),
            ),
            ("math.greatest(self, 3)", json!(1), json!(3)),
            ("base64.encode(bytes(self))", json!("a"), json!("YQ==")),
            ("duration(self).getSeconds()", json!("1m30s"), json!(90)),
            (
                "toJson(self)",
                json!({"c": null, "a": [1], "b": "x"}),
                json!(r#"{"a":[1],"b":"x","c":null}"#),
            ),
            ("fromJson(self).a + 1", json!(r#"{"a": 1}"#), json!(2)),
        ];
        for (source, input, want) in cases {
            assert_eq!(evaluate(source, input), Ok(want), "{source}");
        }
    }

    #[test]
    fn failures_say_why() {
        let cases = [
            ("self.a", "the field `a` is absent"),
            ("1.0 / 0.0", "not a finite number"),
            ("{1: 2}", "keys are not strings"),
            ("duration('1s')", "JSON has no duration"),
            ("slef.a", "unknown variable `slef`"),
            ("self.map(x, y)", "unknown variable `y`"),
            ("self.lowerAsci()", "unknown function `lowerAsci`"),
            ("self +", "not valid CEL at column"),
        ];
        for (source, want) in cases {
            let problem = evaluate(source, json!({})).unwrap_err();
            assert!(problem.contains(want), "{source}: {problem}");
        }
    }

    #[test]
    fn failures_never_quote_a_value() {
        for source in [
            "int(self.a)",
            "double(self.a)",
            "duration(self.a)",
            "timestamp(self.a)",
            "base64.decode(self.a + '!')",
            "fromJson(self.a)",
            "fromJson(self)",
            "self[self.a]",
            "[1][self.a]",
            "[1][self.n]",
            "self.n / 0",
            "self.n * self.n * self.n * self.n",
            "{self.a: 1, self.a: 2}",
            "{self: 1}",
            "'x'.matches(self.a + '(')",
            "'x'.substring(self.n)",
            "'%d'.format([self.a])",
            "-self.a",
        ] {
            let problem = evaluate(source, json!({"a": "hunter2", "n": 987_654})).unwrap_err();
            let is_quoted = problem.contains("hunter2") || problem.contains("987654");
            assert!(!is_quoted, "{source}: {problem}");
        }
    }

    /// What the expression costs on inputs of this length, if it may cost a tenth of the limit.
    fn cost(source: &str, length: usize) -> Result<usize, String> {
        let numbers = Vec::from_iter(0..length);
        let map = Value::from_iter(numbers.iter().map(|key| (format!("{key:05}"), 1)));
        let input = json!({"list": numbers, "map": map, "text": "ab".repeat(length * 8)});
        let expression = Expression::compile(source).map_err(|invalid| invalid.problem)?;
        let before = MAX_COST / 10 * 9;
        let mut spent = before;
        expression
            .evaluate(&input, &mut spent)
            .map(|_| spent - before)
    }

    #[test]
    fn each_macro_costs_in_proportion_to_its_list() {
        for source in [
            "self.list.map(x, x + 1)",
            "self.list.map(x, x > 0, x + 1)",
            "self.list.filter(x, x % 2 == 0)",
            "self.list.all(x, x >= 0)",
            "self.list.exists(x, x < 0)",
            "self.list.exists_one(x, x == 1)",
            "self.list.sortBy(x, -x)",
            "self.?list.optMap(list, list.map(x, [x].map(y, y + 1)))",
            "self.list.map(x, self.list[size(self.list) - 1 - x])",
            "self.map.map(key, key in self.map ? self.map[key] : 0)",
            "self.list.map(x, string(x)).join(', ').replace(', ', ';').split(';')",
        ] {
            let [short, long] = [500, 1000].map(|length| cost(source, length).expect(source));
            assert!(short >= 500, "{source}: {short}");
            assert!(long <= short * 22 / 10, "{source}: {short}, then {long}");
        }
    }

    #[test]
    fn more_than_linear_work_ends_at_the_limit() {
        for source in [
            "self.list.map(x, self.list.map(y, 0))",
            "self.list.all(x, self.list.all(y, true)) || true",
            "self.list.exists(x, self.list.exists_one(y, false))",
            "self.list.filter(x, x in self.list)",
            "self.list.map(x, self.list)",
            "self.list.map(x, self.?list.hasValue())",
            "self.list.all(x, self.list == self.list)",
            "self.list.sortBy(x, size(self.text))",
            "self.list.distinct()",
            "self.text.replace('a', self.text)",
            "self.text.lastIndexOf(self.text)",
            "self.list.map(x, '').join(self.text)",
            "self.list.all(x, 'a'.matches('a|' + string(x)))",
            "lists.range(1000).map(x, lists.range(1000))",
        ] {
            let problem = cost(source, 1000).expect_err(source);
            assert!(problem.contains("limit of 1000000"), "{source}: {problem}");
        }
    }

    #[test]
    fn the_deepest_expression_fits_a_threads_stack() {
        for depth in 1..=MAX_DEPTH {
            let sum = "1+".repeat(depth - 1) + "1";
            assert_eq!(evaluate(&sum, json!(0)), Ok(json!(depth)));
        }
    }

    #[test]
    fn deep_and_long_expressions_are_refused() {
        for source in [
            "(".repeat(2000) + "1" + &")".repeat(2000),
            "1+".repeat(2000) + "1",
            "1".repeat(5000),
        ] {
            assert!(Expression::compile(&source).is_err());
        }
    }
}
