//! Binds and links the system's DPDK.

// Only their features are wanted: see Cargo.toml.
use {syn as _, syn2 as _};

fn main() {
    println!("cargo::rerun-if-changed=src/dpdk.h");
    #[cfg(feature = "system")]
    if let Err(error) = system::bind() {
        println!("cargo::error={error}");
    }
}

#[cfg(feature = "system")]
mod system {
    use std::error::Error;
    use std::path::PathBuf;
    use std::{env, panic};

    const OLDEST_VERSION: &str = "22.11";
    const FUNCTIONS: &str = "recipe_.*|fopencookie|sched_getcpu\
        |rte_(eal_init|dev_probe|openlog_stream|strerror|thread_register|mempool_free)\
        |rte_pktmbuf_(pool_create|alloc|append|free|free_bulk)\
        |rte_eth_(find_next|macaddr_get|[rt]x_queue_setup|[rt]x_burst)\
        |rte_eth_dev_(configure|adjust_nb_rx_tx_desc|socket_id|start)";

    pub fn bind() -> Result<(), Box<dyn Error>> {
        let dpdk = pkg_config::Config::new().atleast_version(OLDEST_VERSION).probe("libdpdk");
        let dpdk = dpdk.map_err(|_| {
            format!(
                "pkg-config finds no DPDK {OLDEST_VERSION} or later; \
                 install libdpdk-dev and pkg-config, or build without the `dpdk` feature"
            )
        })?;
        let mut flags = ["-D_GNU_SOURCE", "-include", "rte_config.h"].map(String::from).to_vec();
        flags.extend(dpdk.include_paths.iter().map(|path| format!("-I{}", path.display())));
        if env::var("CARGO_CFG_TARGET_ARCH")? == "x86_64" {
            // The headers use SSE4.2, which is the least that DPDK runs on.
            flags.push("-march=corei7".into());
        }

        let out = PathBuf::from(env::var("OUT_DIR")?);
        // Bindgen panics when it cannot load libclang.
        panic::catch_unwind(bindgen::clang_version)
            .map_err(|_| "cannot load libclang; install libclang-dev")?;
        bindgen::builder()
            .header("src/dpdk.h")
            .clang_args(&flags)
            .allowlist_function(FUNCTIONS)
            .allowlist_var("RTE_(MAX_ETHPORTS|PKTMBUF_HEADROOM)")
            .opaque_type("rte_mbuf|rte_mempool|rte_eth_[rt]xconf|_IO_FILE")
            .derive_default(true)
            .generate_comments(false)
            // The functions that move packets are inline, so they need compiled wrappers.
            .wrap_static_fns(true)
            .wrap_static_fns_path(out.join("inline"))
            .generate()?
            .write_to_file(out.join("bindings.rs"))?;

        let mut wrappers = cc::Build::new();
        for flag in &flags {
            wrappers.flag(flag);
        }
        wrappers.file(out.join("inline.c")).include(".").opt_level(3).warnings(false);
        wrappers.try_compile("recipe_dpdk_inline")?;
        Ok(())
    }
}
