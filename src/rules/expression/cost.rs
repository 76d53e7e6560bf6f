//! Counts what CEL expressions do, and stops them at a limit.
//!
//! The interpreter has no hook for that, so [`instrument`] wraps the nodes of a parsed expression in
//! calls of a function that charges for its argument and returns it. The unit is one value, or 16
//! bytes of text, that an operation reads or makes. An operation that can do more than linear work
//! is charged for it before it runs.

use std::cell::RefCell;
use std::collections::HashMap;

use cel::common::ast::{CallExpr, EntryExpr, Expr, LiteralValue};
use cel::common::types::{
    CelBytes, CelInt, CelList, CelMap, CelOptional, CelString, DYN_TYPE, INT_TYPE,
};
use cel::common::value::{CowVal, Val};
use cel::{DeclarationError, Env, ExecutionError, IdedExpr};

/// What all expressions together may cost in one conversion of one object.
pub(super) const MAX_COST: usize = 1_000_000;

const BYTES_PER_UNIT: usize = 16;

/// `matches` compiles its pattern on every call. One that comes from the object may be far larger
/// when compiled than its text suggests.
const WRITTEN_PATTERN_COST: usize = 100;
const COMPUTED_PATTERN_COST: usize = 10_000;

/// No CEL source can spell these names.
const CHARGE: &str = "@charge";
const ACCUMULATOR: &str = "@result";

/// How an operation uses one operand.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Use {
    /// It looks up one part, so only an operand that was just made has a cost.
    Lookup,
    /// It reads or copies all of it.
    Read,
    /// It reads all of a list or string, and looks up one key of a map.
    Search,
    /// It counts the letters of a string. A list or map knows its size.
    Count,
    /// It compares every element with every other.
    Pairs,
    /// It may make a value of each byte.
    Split,
    /// Its bytes multiply the cost of the call's `Product` operand, which is evaluated later.
    Factor,
    Product,
    /// A `Product` of a call that also compiles a pattern.
    WrittenPattern,
    ComputedPattern,
}

const USES: [Use; 10] = [
    Use::Lookup,
    Use::Read,
    Use::Search,
    Use::Count,
    Use::Pairs,
    Use::Split,
    Use::Factor,
    Use::Product,
    Use::WrittenPattern,
    Use::ComputedPattern,
];

#[derive(Default)]
struct Meter {
    spent: usize,
    limit: usize,
    /// The bytes of each call's `Factor` operands so far, by the id of the call.
    factors: HashMap<i64, usize>,
}

thread_local! {
    /// The interpreter's functions are plain pointers, which cannot carry state.
    static METER: RefCell<Meter> = RefCell::default();
}

/// Runs an instrumented expression, and gives its result with its cost. `None` past `limit`, even
/// if the expression went on, as `||` and `all` do after an error.
pub(super) fn metered<T>(limit: usize, run: impl FnOnce() -> T) -> Option<(T, usize)> {
    METER.set(Meter {
        limit,
        ..Meter::default()
    });
    let result = run();
    let spent = METER.take().spent;
    (spent <= limit).then_some((result, spent))
}

/// Declares the function that instrumented expressions call.
pub(super) fn extension(environment: &mut Env) -> Result<(), DeclarationError> {
    environment.add_overload(CHARGE, CHARGE, vec![DYN_TYPE, INT_TYPE, INT_TYPE], charge)
}

fn charge<'b, 'v>(mut args: Vec<CowVal<'b, 'v>>) -> Result<CowVal<'b, 'v>, ExecutionError> {
    let number = |at: usize| {
        args[at]
            .downcast_ref::<CelInt>()
            .map_or(0, |it| *it.inner())
    };
    let (usage, call) = (USES[number(1) as usize], number(2));
    let operand = args.swap_remove(0);
    let is_paid = METER.with_borrow_mut(|meter| {
        if meter.spent <= meter.limit {
            let cost = meter.cost(&operand, usage, call);
            meter.spent = meter.spent.saturating_add(cost);
        }
        meter.spent <= meter.limit
    });
    match is_paid {
        true => Ok(operand),
        false => Err(ExecutionError::function_error(CHARGE, "over the limit")),
    }
}

impl Meter {
    fn cost(&mut self, operand: &CowVal<'_, '_>, usage: Use, call: i64) -> usize {
        let value = operand.as_ref();
        let is_made = matches!(operand, CowVal::Owned(_));
        let is_map = value.downcast_ref::<CelMap>().is_some();
        let list = value.downcast_ref::<CelList>();
        let is_free = match usage {
            Use::Lookup => true,
            Use::Search => is_map,
            Use::Count => is_map || list.is_some(),
            _ => false,
        };
        if is_free && !is_made {
            return 1;
        }
        let weight = weight(value);
        let mut product = || weight.saturating_mul(1 + self.factors.remove(&call).unwrap_or(0));
        match usage {
            Use::Lookup | Use::Read | Use::Search | Use::Count => weight,
            Use::Pairs => weight.saturating_mul(1 + list.map_or(0, |it| it.inner().len() / 8)),
            Use::Split => weight + bytes(value) / 2,
            Use::Product => product(),
            Use::WrittenPattern => product().saturating_add(WRITTEN_PATTERN_COST),
            Use::ComputedPattern => product().saturating_add(COMPUTED_PATTERN_COST),
            Use::Factor => {
                *self.factors.entry(call).or_default() += bytes(value);
                weight
            }
        }
    }
}

fn bytes(value: &dyn Val) -> usize {
    let text = value.downcast_ref::<CelString>().map(|it| it.inner().len());
    let data = || value.downcast_ref::<CelBytes>().map(|it| it.inner().len());
    text.or_else(data).unwrap_or(0)
}

fn weight(value: &dyn Val) -> usize {
    1 + if let Some(list) = value.downcast_ref::<CelList>() {
        list.inner().iter().map(|item| weight(item.as_ref())).sum()
    } else if let Some(map) = value.downcast_ref::<CelMap>() {
        let entries = map.inner().iter();
        entries
            .map(|(key, value)| weight(key.inner()) + weight(value.as_ref()))
            .sum()
    } else if let Some(optional) = value.downcast_ref::<CelOptional>() {
        optional.inner().map_or(0, weight)
    } else {
        bytes(value) / BYTES_PER_UNIT
    }
}

/// Makes `expression` charge for its work. `is_namespace` says whether the target of a call is the
/// first half of a function's name, as in `math.greatest`.
pub(super) fn instrument(expression: &mut IdedExpr, is_namespace: fn(&CallExpr) -> bool) {
    Instrumenter { is_namespace }.operand(expression, Use::Read, 0);
}

struct Instrumenter {
    is_namespace: fn(&CallExpr) -> bool,
}

impl Instrumenter {
    fn operand(&self, operand: &mut IdedExpr, usage: Use, call: u64) {
        self.inside(operand);
        let is_name = matches!(operand.expr, Expr::Ident(_) | Expr::Literal(_));
        if uses_accumulator(operand) || is_name && usage == Use::Lookup {
            return;
        }
        let number = |number: i64| IdedExpr {
            id: 0,
            expr: Expr::Literal(LiteralValue::Int(number.into())),
        };
        let usage = number(usage as i64);
        let args = vec![std::mem::take(operand), usage, number(call.cast_signed())];
        operand.expr = Expr::Call(CallExpr {
            func_name: CHARGE.to_owned(),
            target: None,
            args,
        });
    }

    fn inside(&self, expression: &mut IdedExpr) {
        let is_step = uses_accumulator(expression);
        match &mut expression.expr {
            Expr::Call(call) if is_step => {
                for arg in &mut call.args {
                    match arg.expr {
                        Expr::List(_) => self.inside(arg),
                        _ => self.operand(arg, Use::Lookup, 0),
                    }
                }
            }
            Expr::Call(call) => self.call(call, expression.id),
            Expr::Comprehension(each) => {
                self.operand(&mut each.iter_range, Use::Read, 0);
                self.operand(&mut each.accu_init, Use::Read, 0);
                self.inside(&mut each.loop_step);
                self.operand(&mut each.result, Use::Read, 0);
            }
            Expr::List(list) => {
                for element in &mut list.elements {
                    self.operand(element, Use::Read, 0);
                }
            }
            Expr::Map(map) => {
                for entry in &mut map.entries {
                    if let EntryExpr::MapEntry(entry) = &mut entry.expr {
                        self.operand(&mut entry.key, Use::Read, 0);
                        self.operand(&mut entry.value, Use::Read, 0);
                    }
                }
            }
            Expr::Select(select) => self.operand(&mut select.operand, Use::Lookup, 0),
            Expr::Ident(_) | Expr::Literal(_) | Expr::Struct(_) | Expr::Unspecified => {}
        }
    }

    fn call(&self, call: &mut CallExpr, id: u64) {
        let is_written = matches!(call.args.last().map(|it| &it.expr), Some(Expr::Literal(_)));
        let has_target = !(self.is_namespace)(call);
        // The interpreter evaluates a target after the arguments.
        let target = call.target.as_deref_mut().filter(|_| has_target);
        let operands: Vec<_> = call.args.iter_mut().chain(target).collect();
        let count = operands.len();
        for (position, operand) in operands.into_iter().enumerate() {
            let (is_first, is_last) = (position == 0, position + 1 == count);
            let usage = match call.func_name.as_str() {
                "_[_]" | "_[?_]" | "_?._" if is_first => Use::Lookup,
                "_?_:_" | "_&&_" | "_||_" | "type" | "dyn" | "hasValue" => Use::Lookup,
                "@in" if is_last => Use::Search,
                "size" => Use::Count,
                "distinct" => Use::Pairs,
                "split" | "fromJson" if is_last => Use::Split,
                "indexOf" | "join" | "lastIndexOf" | "matches" | "replace" if !is_last => {
                    Use::Factor
                }
                "matches" if is_written => Use::WrittenPattern,
                "matches" => Use::ComputedPattern,
                "indexOf" | "join" | "lastIndexOf" | "replace" => Use::Product,
                _ => Use::Read,
            };
            self.operand(operand, usage, id);
        }
    }
}

/// Whether this is part of a macro's own loop, such as `@result + [x]`. The interpreter recognises
/// those by their shape, and only then appends in place, so they are left unwrapped.
fn uses_accumulator(expression: &IdedExpr) -> bool {
    match &expression.expr {
        Expr::Ident(name) => name == ACCUMULATOR,
        Expr::Call(call) => call.args.iter().any(uses_accumulator),
        _ => false,
    }
}
