//! What a plan asks of a schema that the schema cannot give: paths that it lacks, results that it cannot hold.
//! And what a schema asks of its records that the plan does not enforce.

use std::collections::BTreeSet;

use crate::document::WriterSchema;
use crate::document::outline::{Edge, Outline};
use crate::mask::{Mask, Path, Selector, Step};
use crate::plan::Plan;
use crate::record::Part;

type Places = BTreeSet<usize>;

struct Walker<'o>(&'o dyn Outline);

impl Walker<'_> {
    /// The places, and all that lies beyond them along the given edges.
    fn closure(&self, mut places: Places, follows: fn(Edge<'_>) -> bool) -> Places {
        let mut pending: Vec<usize> = places.iter().copied().collect();
        while let Some(place) = pending.pop() {
            pending.extend(
                self.0
                    .edges(place)
                    .into_iter()
                    .filter(|(edge, next)| follows(*edge) && places.insert(*next))
                    .map(|(_, next)| next),
            );
        }
        places
    }

    fn step(&self, places: Places, step: &Step) -> Places {
        let from = match step {
            Step::Anywhere => return self.closure(places, |_| true),
            Step::Name(_) => self.closure(places, |edge| matches!(edge, Edge::Same | Edge::Element)),
            Step::Index(_) | Step::Every => self.closure(places, |edge| edge == Edge::Same),
        };
        let edges = from.into_iter().flat_map(|place| self.0.edges(place));
        let taken = edges.filter(|(edge, place)| match (step, edge) {
            (Step::Name(name), Edge::Member(own)) => own == name || self.0.aliases(*place).contains(name),
            (Step::Name(_), Edge::Element) => step.position().is_some(),
            (Step::Index(_), _) => *edge == Edge::Element,
            _ => *edge != Edge::Same,
        });
        taken.map(|(_, place)| place).collect()
    }

    fn find(&self, steps: &[Step]) -> Places {
        steps.iter().fold(Places::from([self.0.root()]), |places, step| self.step(places, step))
    }

    /// As a mask goes. `None` where it goes into text, of whose contents a schema says nothing.
    fn reach(&self, mut places: Places, steps: &[Step]) -> Option<Places> {
        let mut is_named = true;
        for step in steps {
            let holders = self.closure(places.clone(), |edge| matches!(edge, Edge::Same | Edge::Element));
            places = self.step(places, step);
            if places.is_empty() && is_named && holders.into_iter().any(|place| self.0.is_text(place)) {
                return None;
            }
            is_named = matches!(step, Step::Name(_) | Step::Index(_));
        }
        Some(places)
    }

    fn advise(&self, mask: &Mask) -> Vec<String> {
        let start = match mask.from_row {
            true => {
                ["before", "after"].into_iter().flat_map(|row| self.find(&[Step::Name(row.into())])).collect()
            }
            false => self.find(&[]),
        };
        if start.is_empty() {
            return vec![mask.reason("the schema is not that of a Debezium change event")];
        }
        let places = match &mask.selector {
            Selector::Path(path) => self.reach(start, path.steps()),
            Selector::Tag(tag) => {
                let all = self.find(&[Step::Anywhere]).into_iter();
                let tagged: Places = all.filter(|place| self.0.has_tag(*place, tag)).collect();
                Some(tagged).filter(|tagged| !tagged.is_empty() || !self.0.may_tag(tag))
            }
            Selector::Unlisted { keep, .. } => {
                let is_absent =
                    |path: &Path| self.reach(start.clone(), path.steps()).is_some_and(|it| it.is_empty());
                let absent = keep.iter().filter(|path| is_absent(path));
                return absent.map(|path| mask.reason(format_args!("the schema has no {path}"))).collect();
            }
        };
        places.and_then(|places| self.misfit(mask, places)).into_iter().collect()
    }

    fn misfit(&self, mask: &Mask, mut places: Places) -> Option<String> {
        if places.is_empty() {
            return Some(mask.reason("the schema has no such field"));
        }
        if !mask.row.replaces_whole {
            places = self.closure(places, |_| true);
            places.retain(|place| self.0.edges(*place).is_empty());
        }
        if mask.row.for_text && !places.iter().any(|place| self.0.is_text(*place)) {
            return Some(
                mask.reason(format_args!("{} meets only text, and there is none", mask.method_name)),
            );
        }
        let typical = mask.typical()?;
        let field = places.into_iter().find_map(|place| self.0.refuses(place, typical))?;
        Some(mask.reason(format_args!("{field} cannot hold the result of {}", mask.method_name)))
    }
}

impl Plan {
    pub fn unenforced(&self, part: Part, schema: &WriterSchema) -> Vec<String> {
        let Some((contract, outline)) = schema.contract().zip(schema.outline()) else { return Vec::new() };
        let mut notes = contract.unenforced().to_vec();
        let enforcing = self.rules().find(|rule| rule.enforces_contracts());
        let cause = match (part, enforcing) {
            (Part::Value, Some(rule)) if contract.is_empty() => {
                notes.push(format!(
                    "the schema has no condition to enforce, so \"{}\" holds for every record",
                    rule.name
                ));
                None
            }
            (Part::Value, Some(_)) => {
                notes.extend(contract.flaws(outline));
                None
            }
            // The route that wrote the topic has enforced them, or has said that it does not.
            (Part::Value, None) if self.keep_marks => None,
            (Part::Value, None) => Some("no policy here lists the rule enforce_schema_rules"),
            _ => Some("enforce_schema_rules tests only values"),
        };
        let unheeded = cause.zip(contract.names());
        notes.extend(
            unheeded
                .map(|(cause, names)| format!("the schema's conditions {names} are not enforced: {cause}")),
        );
        notes
    }

    pub fn advise(&self, part: Part, outline: &dyn Outline) -> Vec<String> {
        let walker = Walker(outline);
        let mut advice = Vec::new();
        for (policy, rule) in
            self.policies.iter().flat_map(|policy| policy.rules.iter().map(move |rule| (policy, rule)))
        {
            let mut lacking: Vec<&Vec<String>> = Vec::new();
            for path in rule.paths.iter().filter(|path| path.first() == Some(&part.to_string())) {
                let steps: Vec<Step> = path.iter().skip(1).cloned().map(Step::Name).collect();
                if !lacking.iter().any(|shorter| path.starts_with(shorter)) && walker.find(&steps).is_empty()
                {
                    lacking.push(path);
                    advice.push(format!(
                        "policy \"{}\", rule \"{}\": the schema has no {}",
                        policy.name,
                        rule.name,
                        path.join(".")
                    ));
                }
            }
        }
        advice
            .extend(self.masks.iter().filter(|mask| mask.part == part).flat_map(|mask| walker.advise(mask)));
        advice
    }
}
