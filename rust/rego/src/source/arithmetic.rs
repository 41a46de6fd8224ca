//! Operators rewritten as calls of our built-ins. Regorus's own work in binary fractions, and fail the whole
//! evaluation on an operand of the wrong type, where OPA leaves only that expression undefined.

use regorus::unstable::{ArithOp, BinOp, Expr, Module};

use super::walk;

/// Sets the calls apart from a policy's own function of that name.
pub const OPERATOR_PREFIX: &str = "__operator_";

pub fn rewrite(text: &str, module: &Module) -> String {
    // At a position: so many bytes make way for this text.
    let mut edits: Vec<(usize, usize, String)> = Vec::new();
    for rule in &module.policy {
        walk::rule(rule, &mut |expression| {
            if let Some((function, symbol, left)) = operator(expression)
                && let Some(at) = find_symbol(text, left.span().end as usize, symbol)
            {
                let span = expression.span();
                edits.push((span.start as usize, 0, format!("{OPERATOR_PREFIX}{function}(")));
                edits.push((at, 1, ",".into()));
                edits.push((span.end as usize, 0, ")".into()));
            }
            true
        });
    }
    // Outer calls were found first, and open first. An inner one closes before the comma of the outer.
    edits.sort_by_key(|(at, replaced, _)| (*at, *replaced));
    let (mut output, mut copied) = (String::new(), 0);
    for (at, replaced, new) in edits {
        output.push_str(text.get(copied..at).unwrap_or_default());
        output.push_str(&new);
        copied = at + replaced;
    }
    output + text.get(copied..).unwrap_or_default()
}

fn operator(expression: &Expr) -> Option<(&'static str, u8, &Expr)> {
    Some(match expression {
        Expr::ArithExpr { op: ArithOp::Add, lhs, .. } => ("plus", b'+', lhs),
        Expr::ArithExpr { op: ArithOp::Sub, lhs, .. } => ("minus", b'-', lhs),
        Expr::ArithExpr { op: ArithOp::Mul, lhs, .. } => ("mul", b'*', lhs),
        Expr::ArithExpr { op: ArithOp::Div, lhs, .. } => ("div", b'/', lhs),
        Expr::ArithExpr { op: ArithOp::Mod, lhs, .. } => ("rem", b'%', lhs),
        Expr::BinExpr { op: BinOp::Intersection, lhs, .. } => ("and", b'&', lhs),
        Expr::BinExpr { op: BinOp::Union, lhs, .. } => ("or", b'|', lhs),
        _ => return None,
    })
}

/// Only closing brackets, quotes, space and comments lie between an operand and its operator.
fn find_symbol(text: &str, start: usize, symbol: u8) -> Option<usize> {
    let mut in_comment = false;
    let distance = text.as_bytes().get(start..)?.iter().position(|byte| {
        in_comment = *byte == b'#' || (in_comment && *byte != b'\n');
        *byte == symbol && !in_comment
    });
    Some(start + distance?)
}
