//! The `message` attribute. Use it through `recipe-sdk`, which documents it.

#![forbid(unsafe_code)]

use proc_macro::TokenStream;

/// Serde's derives look for `serde` among the caller's dependencies unless they are told otherwise.
const DERIVES: &str = r#"
    #[derive(::recipe_sdk::serde::Serialize, ::recipe_sdk::serde::Deserialize)]
    #[serde(crate = "::recipe_sdk::serde")]
"#;

const NO_ARGUMENTS: &str =
    r#"::core::compile_error!("`message` takes no arguments; put `#[serde(...)]` below it");"#;

/// Derives serde's `Serialize` and `Deserialize`, with no dependency on serde.
#[proc_macro_attribute]
pub fn message(arguments: TokenStream, item: TokenStream) -> TokenStream {
    let prefix = if arguments.is_empty() { DERIVES } else { NO_ARGUMENTS };
    let mut tokens: TokenStream = prefix.parse().expect("the prefix is constant and valid");
    tokens.extend(item);
    tokens
}
