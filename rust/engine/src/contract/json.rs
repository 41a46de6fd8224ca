//! The fields of a JSON value that CEL_FIELD conditions meet: the properties that its schema declares.

use serde_json::{Value, json};

use super::view::{Site, View};
use crate::document::json_outline::{JsonOutline, Place, ROOT};
use crate::document::{Data, Field};
use crate::schema::{Resolver, Schema};

/// The keywords of one schema that Confluent's clients follow, which are fewer than a mask's tags do.
#[derive(Default)]
pub struct Keywords {
    pub tags: Vec<String>,
    pub is_enum: bool,
    pub reference: Option<usize>,
    pub items: Option<usize>,
    /// Of its `allOf`, or else its `oneOf`, or else its `anyOf`.
    branches: Vec<Branch>,
    /// Only the first branch that fits counts.
    is_one_of: bool,
}

struct Branch {
    place: usize,
    /// With none, every value takes the branch.
    validator: Option<Schema>,
}

impl Keywords {
    pub fn read_branches(
        &mut self,
        schema: &Value,
        scope: &referencing::Resolver<'_>,
        documents: &Resolver,
        place_of: impl Fn(&Value) -> Option<usize>,
    ) {
        let listed = |keyword| Some((keyword, schema.get(keyword)?.as_array()?));
        let Some((keyword, all)) = ["allOf", "oneOf", "anyOf"].into_iter().find_map(listed) else { return };
        // No condition meets a null, so the other branch of a nullable field needs no validator.
        let others: Vec<_> =
            all.iter().filter(|it| it.get("type").is_none_or(|name| name != "null")).collect();
        let is_a_choice = keyword != "allOf" && others.len() > 1;
        let validator = |branch| {
            let pointer = pointer(scope.lookup("#").ok()?.contents(), branch)?;
            let reference = json!({"$ref": format!("{}#{pointer}", scope.base_uri())});
            Schema::compile(&reference, "branch:///", false, documents.clone()).ok()
        };
        let branch = |it| {
            Some(Branch { place: place_of(it)?, validator: is_a_choice.then(|| validator(it)).flatten() })
        };
        (self.branches, self.is_one_of) =
            (others.iter().copied().filter_map(branch).collect(), keyword == "oneOf");
    }
}

/// Where `wanted` lies in a document, as the fragment of a URI.
fn pointer(document: &Value, wanted: &Value) -> Option<String> {
    let step = |name: &str| -> String {
        name.replace('~', "~0").replace('/', "~1").bytes().map(|byte| format!("%{byte:02X}")).collect()
    };
    match document {
        _ if std::ptr::eq(document, wanted) => Some(String::new()),
        Value::Array(items) => items
            .iter()
            .zip(0..)
            .find_map(|(item, at)| pointer(item, wanted).map(|rest| format!("/{at}{rest}"))),
        Value::Object(members) => members
            .iter()
            .find_map(|(name, it)| pointer(it, wanted).map(|rest| format!("/{}{rest}", step(name)))),
        _ => None,
    }
}

pub struct Reader<'a, 'v> {
    pub outline: &'a JsonOutline,
    pub view: &'v mut View<'a>,
}

impl<'a> Reader<'a, '_> {
    pub fn root(&mut self, root: Field<'a>) {
        self.visit(root, vec![ROOT], "$", None);
    }

    fn visit(&mut self, field: Field<'a>, ids: Vec<usize>, path: &str, site: Option<Site<'a>>) {
        if field.data() == Data::Null {
            return;
        }
        let places = self.places(field, ids);
        let mut type_names: Vec<_> =
            places.iter().filter_map(|place| type_name(place, field.data())).collect();
        type_names.dedup();
        type_names.into_iter().for_each(|name| self.view.add(site, name, field.into()));
        match field.data() {
            Data::Array { .. } => {
                let items: Vec<_> = places.iter().filter_map(|place| place.keywords.items).collect();
                for element in field.members().filter(|_| !items.is_empty()) {
                    self.visit(element, items.clone(), path, site.map(Site::element));
                }
            }
            Data::Object { .. } => self.properties(field, &places, path),
            _ => {}
        }
    }

    fn properties(&mut self, object: Field<'a>, places: &[&'a Place], path: &str) {
        let (holder, outline) = (self.view.open(), self.outline);
        self.view.close(holder, object.into());
        for member in object.members() {
            let ids: Vec<_> =
                places.iter().filter_map(|it| it.properties.get(member.name())).copied().collect();
            if ids.is_empty() {
                continue;
            }
            let full_name =
                bumpalo::format!(in self.view.arena, "{}.{}", path, member.name()).into_bump_str();
            let inline = ids.iter().filter_map(|id| outline.places.get(*id)).flat_map(|it| &it.keywords.tags);
            let by_path = outline.path_tags.of(full_name).map(|tag| &tag.written);
            let site = self.view.site(holder, full_name, member.name(), inline.chain(by_path));
            self.visit(member, ids, full_name, site);
        }
    }

    /// All that describe the field, through references and the branches that it takes.
    fn places(&self, field: Field<'_>, mut pending: Vec<usize>) -> Vec<&'a Place> {
        let (mut seen, mut places) = (Vec::new(), Vec::new());
        while let Some(id) = pending.pop() {
            let Some(place) = self.outline.places.get(id).filter(|_| !seen.contains(&id)) else { continue };
            seen.push(id);
            let Keywords { reference, branches, is_one_of, .. } = &place.keywords;
            if let (Some(target), []) = (reference, &**branches) {
                pending.push(*target);
                continue;
            }
            places.push(place);
            let before = pending.len();
            for Branch { place, validator } in branches {
                let fits = validator.as_ref().and_then(|validator| validator.accepts(field).ok());
                pending.extend((fits != Some(false)).then_some(place));
                if *is_one_of && fits == Some(true) {
                    break;
                }
            }
            // A value must not escape the conditions by fitting no branch.
            if pending.len() == before {
                pending.extend(branches.iter().map(|branch| branch.place));
            }
        }
        places
    }
}

/// By the schema, which the value need not fit. `None` unless that is the type of a plain value.
fn type_name(place: &Place, data: Data<'_>) -> Option<&'static str> {
    let fits = |name: &&String| match (name.as_str(), data) {
        ("integer", Data::Double(number)) => number.fract() == 0.0,
        ("integer" | "number", Data::Int(_) | Data::Uint(_)) | ("number", Data::Double(_)) => true,
        ("string", Data::String(_)) | ("boolean", Data::Bool(_)) => true,
        ("array", Data::Array { .. }) | ("object", Data::Object { .. }) => true,
        _ => false,
    };
    (!place.keywords.is_enum && place.keywords.branches.is_empty()).then_some(())?;
    match place.types.iter().find(fits).or_else(|| place.types.iter().find(|name| *name != "null"))?.as_str()
    {
        "string" => Some("STRING"),
        "integer" => Some("INT"),
        "number" => Some("DOUBLE"),
        "boolean" => Some("BOOLEAN"),
        _ => None,
    }
}
