//! Expressions that Regorus evaluates unlike OPA, rewritten as calls that it gets right. Every line keeps its number.

use regorus::unstable::{ArithOp, BinOp, Expr, Literal, Module, Ref};

use super::edit::{Edit, extent, insert, symbol_after};
use super::walk::{self, Node};
use crate::builtins;

/// Sets the calls apart from a policy's own function of that name.
pub const OPERATOR_PREFIX: &str = "__operator_";

pub fn edits(text: &str, module: &Module) -> Vec<Edit> {
    let mut edits = Vec::new();
    for rule in &module.policy {
        walk::rule(rule, &mut |node| {
            edits.extend(match node {
                Node::Expression(each) => {
                    let call = operator(text, each).or_else(|| call(text, each)).unwrap_or_default();
                    [call, printed_doubles(each)].concat()
                }
                // Regorus fails the whole evaluation where a loop meets no collection.
                Node::Statement(Literal::SomeIn { collection, .. }) => {
                    wrap(text, collection, "internal.iterable")
                }
                Node::Statement(_) => Vec::new(),
            });
            true
        });
    }
    edits
}

fn wrap(text: &str, expression: &Expr, function: &str) -> Vec<Edit> {
    let whole = extent(text, expression);
    vec![insert(whole.start, format!("{OPERATOR_PREFIX}{function}(")), insert(whole.end, ")")]
}

/// Regorus's arithmetic is binary, and fails the whole evaluation where OPA leaves one expression undefined.
fn operator(text: &str, expression: &Expr) -> Option<Vec<Edit>> {
    let (function, symbol, left) = match expression {
        Expr::ArithExpr { op: ArithOp::Add, lhs, .. } => ("plus", "+", lhs),
        Expr::ArithExpr { op: ArithOp::Sub, lhs, .. } => ("minus", "-", lhs),
        Expr::ArithExpr { op: ArithOp::Mul, lhs, .. } => ("mul", "*", lhs),
        Expr::ArithExpr { op: ArithOp::Div, lhs, .. } => ("div", "/", lhs),
        Expr::ArithExpr { op: ArithOp::Mod, lhs, .. } => ("rem", "%", lhs),
        Expr::BinExpr { op: BinOp::Intersection, lhs, .. } => ("and", "&", lhs),
        Expr::BinExpr { op: BinOp::Union, lhs, .. } => ("or", "|", lhs),
        Expr::Membership { key: None, value, .. } => ("internal.member_2", "in", value),
        Expr::Membership { value, .. } => ("internal.member_3", "in", value),
        _ => return None,
    };
    Some([wrap(text, expression, function), vec![(symbol_after(text, left, symbol)?, ",".into())]].concat())
}

/// Regorus takes a result as a last argument only from its own built-ins, and from `walk` only so.
fn call(text: &str, expression: &Expr) -> Option<Vec<Edit>> {
    let Expr::Call { fcn, params, span, .. } = expression else { return None };
    let name = walk::names(fcn)?.join(".");
    if name == "walk" && params.len() == 1 {
        let pair = format!("[__path{0}, __value{0}]", span.start);
        let close = (span.end as usize - 1..span.end as usize, format!(", {pair})][_]"));
        return Some(vec![insert(fcn.span().start as usize, format!("[{pair} | ")), close]);
    }
    match (builtins::find(&name), params.as_slice()) {
        (Ok(builtin), [.., last_input, _]) if builtin.is_plain() && params.len() == builtin.arity() + 1 => {
            Some(vec![(symbol_after(text, last_input, ",")?, ") = (".into())])
        }
        _ => None,
    }
}

/// Regorus reads `1e2` as an integer, which `sprintf` prints in another way. A digit too small to count prevents that.
fn printed_doubles(expression: &Expr) -> Vec<Edit> {
    let Expr::Call { fcn, params, .. } = expression else { return Vec::new() };
    let (Some(Expr::Array { items, .. }), "sprintf") = (params.get(1).map(|it| &**it), fcn.span().text())
    else {
        return Vec::new();
    };
    let double = |item: &Ref<Expr>| {
        let Expr::Number { span, .. } = &**item else { return None };
        let whole = span.text().parse::<f64>().ok().filter(|number| number.fract() == 0.0)?;
        let text = if whole == 0.0 { "1e-999".into() } else { format!("{whole}.00000000000000000001") };
        span.text().contains(['.', 'e', 'E']).then_some((span.start as usize..span.end as usize, text))
    };
    items.iter().filter_map(double).collect()
}
