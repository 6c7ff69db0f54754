//! Reads and edits JSON that has comments, and keeps them.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstNode, CstRootNode};
use serde_json::{Map, Value};

fn parse_tree(text: &str) -> Option<CstRootNode> {
    let options = ParseOptions {
        allow_comments: true,
        allow_loose_object_property_names: false,
        allow_trailing_commas: false,
        allow_missing_commas: false,
        allow_single_quoted_strings: false,
        ..ParseOptions::default()
    };
    CstRootNode::parse(text, &options).ok()
}

/// Returns `None` unless `text` is one object.
pub fn parse_object(text: &str) -> Option<Map<String, Value>> {
    serde_json::from_value(parse_tree(text)?.to_serde_value()?).ok()
}

/// Returns `text` edited so that its value is `object`. The values that stay keep their comments.
pub fn edit_object(text: &str, object: &Map<String, Value>) -> Option<String> {
    let root = parse_tree(text)?;
    edit_node(&root.value()?, &object.clone().into()).then(|| root.to_string())
}

/// Edits the children of `node` to equal those of `value`. Returns `false` if it must be replaced instead.
fn edit_node(node: &CstNode, value: &Value) -> bool {
    let Some(old_value) = node.to_serde_value().filter(|old_value| old_value != value) else { return true };
    if let (Some(object), Value::Object(old_fields), Value::Object(fields)) =
        (node.as_object(), &old_value, value)
    {
        for name in old_fields.keys().filter(|name| !fields.contains_key(*name)) {
            object.get(name).into_iter().for_each(|property| property.remove());
        }
        for (name, field) in fields {
            match object.get(name) {
                Some(property) if property.value().is_some_and(|node| edit_node(&node, field)) => {}
                Some(property) => property.set_value(convert_value(field)),
                None => drop(object.append(name, convert_value(field))),
            }
        }
        return true;
    }
    let (Some(array), Value::Array(items)) = (node.as_array(), value) else { return false };
    let mut items = items.iter().peekable();
    for element in array.elements() {
        if items.next_if(|item| element.to_serde_value().as_ref() == Some(*item)).is_none() {
            element.remove();
        }
    }
    for item in items {
        array.append(convert_value(item));
    }
    true
}

fn convert_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(flag) => CstInputValue::Bool(*flag),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(convert_value).collect()),
        Value::Object(fields) => CstInputValue::Object(
            fields.iter().map(|(name, field)| (name.clone(), convert_value(field))).collect(),
        ),
    }
}
