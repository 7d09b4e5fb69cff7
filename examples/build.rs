//! Takes the tutorial's first draft, with its bug, from the page, so that a test can run it.

#[path = "tests/tutorial/page.rs"]
mod page;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let draft = page::source_after(page::blocks().take_while(|block| block.kind != "diff"));
    let directory = std::env::var_os("OUT_DIR").expect("Cargo sets it");
    std::fs::write(std::path::Path::new(&directory).join("draft.rs"), draft)
}
