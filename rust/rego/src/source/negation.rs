//! OPA evaluates the operands of a negated expression before the `not`, so `not f(input.absent)` is undefined.
//! Regorus would make it true, so the operands are moved out: `any([true | x := input.absent; not f(x)])`.

use regorus::unstable::{BoolOp, Expr, Literal, Module};

use super::calls::OPERATOR_PREFIX;
use super::edit::{Edit, extent, insert};
use super::walk::{self, Node};

const MOVED: &str = "__operand";

/// Of negations inside each other only the outermost, so call it until it finds none.
pub fn edits(text: &str, module: &Module) -> Vec<Edit> {
    let (mut edits, mut taken) = (Vec::new(), Vec::<std::ops::Range<usize>>::new());
    for rule in &module.policy {
        walk::rule(rule, &mut |node| {
            let Node::Statement(Literal::NotExpr { span, expr }) = node else { return true };
            let (start, mut operands) = (span.start as usize, Vec::new());
            negated(expr, &mut operands);
            if operands.is_empty() || taken.iter().any(|outer| outer.contains(&start)) {
                return true;
            }
            let mut before = format!("{OPERATOR_PREFIX}any([true | ");
            for operand in operands.into_iter().map(|operand| extent(text, operand)) {
                let name = format!("{MOVED}{}_{}", text.len(), operand.start);
                before += &format!("{name} := ({}); ", text.get(operand.clone()).unwrap_or_default());
                edits.push((operand, name));
            }
            let end = extent(text, expr).end.max(span.end as usize);
            edits.extend([insert(start, before), insert(end, "])")]);
            taken.push(start..end);
            true
        });
    }
    edits
}

fn negated<'e>(expression: &'e Expr, operands: &mut Vec<&'e Expr>) {
    match expression {
        // Unification looks its references up by itself.
        Expr::BoolExpr { op: BoolOp::Eq, lhs, rhs, .. } | Expr::AssignExpr { lhs, rhs, .. } => {
            [lhs, rhs].into_iter().for_each(|side| inside(side, operands))
        }
        Expr::BoolExpr { lhs, rhs, .. }
        | Expr::ArithExpr { lhs, rhs, .. }
        | Expr::BinExpr { lhs, rhs, .. } => [lhs, rhs].into_iter().for_each(|side| argument(side, operands)),
        Expr::Membership { key, value, collection, .. } => {
            key.iter().chain([value, collection]).for_each(|each| argument(each, operands))
        }
        Expr::Call { params, .. } => params.iter().for_each(|each| argument(each, operands)),
        term => inside(term, operands),
    }
}

fn argument<'e>(term: &'e Expr, operands: &mut Vec<&'e Expr>) {
    match term {
        Expr::Var { span, .. } if span.text() == "_" || span.text().starts_with(MOVED) => {}
        Expr::Var { .. } | Expr::RefDot { .. } | Expr::RefBrack { .. } => operands.push(term),
        _ => inside(term, operands),
    }
}

fn inside<'e>(term: &'e Expr, operands: &mut Vec<&'e Expr>) {
    match term {
        Expr::RefDot { refr, .. } => inside(refr, operands),
        Expr::RefBrack { refr, index, .. } => {
            inside(refr, operands);
            argument(index, operands);
        }
        Expr::Array { items, .. } | Expr::Set { items, .. } => {
            items.iter().for_each(|each| argument(each, operands))
        }
        Expr::Object { fields, .. } => {
            fields.iter().flat_map(|(_, key, value)| [key, value]).for_each(|each| argument(each, operands))
        }
        Expr::Call { .. }
        | Expr::ArithExpr { .. }
        | Expr::BinExpr { .. }
        | Expr::BoolExpr { .. }
        | Expr::Membership { .. } => operands.push(term),
        _ => {}
    }
}
