//! Every expression of a rule.

use std::collections::HashSet;

use regorus::Value;
use regorus::unstable::{AssignOp, Expr, Literal, Query, Ref, Rule, RuleHead};

pub enum Node<'n> {
    Statement(&'n Literal),
    Expression(&'n Expr),
}

/// Called for each node before those inside it. Those inside an expression are skipped if it returns false.
pub type Visit<'v> = dyn FnMut(Node<'_>) -> bool + 'v;

pub fn head(rule: &Rule) -> &Expr {
    match rule {
        Rule::Default { refr, .. }
        | Rule::Spec {
            head: RuleHead::Compr { refr, .. } | RuleHead::Set { refr, .. } | RuleHead::Func { refr, .. },
            ..
        } => refr,
    }
}

/// The rule's own name is not visited.
pub fn rule(rule: &Rule, visit: &mut Visit<'_>) {
    indexes(head(rule), visit);
    let (head, bodies) = match rule {
        Rule::Default { value, .. } => return expression(value, visit),
        Rule::Spec { head, bodies, .. } => (head, bodies),
    };
    let in_head: Vec<_> = match head {
        RuleHead::Compr { assign, .. } => assign.iter().map(|assign| &assign.value).collect(),
        RuleHead::Set { key, .. } => key.iter().collect(),
        RuleHead::Func { args, assign, .. } => {
            args.iter().chain(assign.iter().map(|assign| &assign.value)).collect()
        }
    };
    in_head.into_iter().for_each(|each| expression(each, visit));
    for body in bodies {
        body.assign.iter().for_each(|assign| expression(&assign.value, visit));
        query(&body.query, visit);
    }
}

fn query(body: &Query, visit: &mut Visit<'_>) {
    for statement in &body.stmts {
        for with in &statement.with_mods {
            expression(&with.r#as, visit);
        }
        visit(Node::Statement(&statement.literal));
        match &statement.literal {
            Literal::SomeVars { .. } => {}
            Literal::Expr { expr, .. } | Literal::NotExpr { expr, .. } => expression(expr, visit),
            Literal::SomeIn { key, value, collection, .. } => {
                key.iter().chain([value, collection]).for_each(|each| expression(each, visit))
            }
            Literal::Every { domain, query: body, .. } => {
                expression(domain, visit);
                query(body, visit);
            }
        }
    }
}

/// A function's name is not visited.
pub fn expression(outer: &Expr, visit: &mut Visit<'_>) {
    if !visit(Node::Expression(outer)) {
        return;
    }
    let inner: Vec<_> = match outer {
        Expr::Array { items, .. } | Expr::Set { items, .. } | Expr::Call { params: items, .. } => {
            items.iter().collect()
        }
        Expr::Object { fields, .. } => fields.iter().flat_map(|(_, key, value)| [key, value]).collect(),
        Expr::ArrayCompr { term, query: body, .. } | Expr::SetCompr { term, query: body, .. } => {
            query(body, visit);
            vec![term]
        }
        Expr::ObjectCompr { key, value, query: body, .. } => {
            query(body, visit);
            vec![key, value]
        }
        Expr::UnaryExpr { expr: only, .. } | Expr::RefDot { refr: only, .. } => vec![only],
        Expr::RefBrack { refr: lhs, index: rhs, .. }
        | Expr::BinExpr { lhs, rhs, .. }
        | Expr::BoolExpr { lhs, rhs, .. }
        | Expr::ArithExpr { lhs, rhs, .. }
        | Expr::AssignExpr { lhs, rhs, .. } => vec![lhs, rhs],
        Expr::Membership { key, value, collection, .. } => key.iter().chain([value, collection]).collect(),
        Expr::String { .. }
        | Expr::RawString { .. }
        | Expr::Number { .. }
        | Expr::Bool { .. }
        | Expr::Null { .. }
        | Expr::Var { .. } => Vec::new(),
    };
    inner.into_iter().for_each(|each| expression(each, visit));
}

pub fn parameters(rule: &Rule) -> Option<&[Ref<Expr>]> {
    match rule {
        Rule::Spec { head: RuleHead::Func { args, .. }, .. } => Some(args),
        Rule::Default { args, .. } if !args.is_empty() => Some(args),
        _ => None,
    }
}

/// The variables that a rule declares anywhere in it.
pub fn declared(of: &Rule) -> HashSet<String> {
    fn bind(pattern: &Expr, names: &mut HashSet<String>) {
        expression(pattern, &mut |node| {
            if let Node::Expression(Expr::Var { span, .. }) = node {
                names.insert(span.text().into());
            }
            true
        });
    }
    let mut names = HashSet::new();
    parameters(of).unwrap_or_default().iter().for_each(|each| bind(each, &mut names));
    rule(of, &mut |node| {
        match node {
            Node::Expression(Expr::AssignExpr { op: AssignOp::ColEq, lhs, .. }) => bind(lhs, &mut names),
            Node::Statement(Literal::SomeIn { key, value, .. }) => {
                key.iter().chain([value]).for_each(|each| bind(each, &mut names))
            }
            Node::Statement(Literal::SomeVars { vars, .. }) => {
                names.extend(vars.iter().map(|each| each.text().into()))
            }
            Node::Statement(Literal::Every { key, value, .. }) => {
                names.extend(key.iter().chain([value]).map(|each| each.text().into()))
            }
            _ => {}
        }
        true
    });
    names
}

fn indexes(reference: &Expr, visit: &mut Visit<'_>) {
    match reference {
        Expr::RefBrack { refr, index, .. } => {
            expression(index, visit);
            indexes(refr, visit);
        }
        Expr::RefDot { refr, .. } => indexes(refr, visit),
        _ => {}
    }
}

/// The names of a reference that has nothing but names, such as `input.a["b"]`.
pub fn names(reference: &Expr) -> Option<Vec<String>> {
    let (above, last) = match reference {
        Expr::Var { span, .. } => return Some(vec![span.text().into()]),
        Expr::RefDot { refr, field: (span, _), .. } => (refr, span.text()),
        Expr::RefBrack { refr, index, .. } => match &**index {
            Expr::String { value: Value::String(name), .. }
            | Expr::RawString { value: Value::String(name), .. } => (refr, &**name),
            _ => return None,
        },
        _ => return None,
    };
    Some([names(above)?, vec![last.into()]].concat())
}

/// The names before the first step that is not one.
pub fn leading_names(reference: &Expr) -> Vec<String> {
    names(reference).unwrap_or_else(|| match reference {
        Expr::RefDot { refr, .. } | Expr::RefBrack { refr, .. } => leading_names(refr),
        _ => Vec::new(),
    })
}
