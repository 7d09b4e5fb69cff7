//! Intel's verdicts on a platform's firmware, and the versions of its parts.

use std::collections::BTreeMap;

use dcap_qvl::{QuoteClaims, TcbInfo};

use crate::Tee;
use crate::findings::Tcb;
use crate::validity::Validity;

/// In the order in which [`appraise`] lists their versions.
pub fn part_names(tee: Tee) -> impl Iterator<Item = String> {
    let bytes = |name: &'static str, count| (0..count).map(move |byte| format!("{name}_{byte}"));
    let whole = ["evaluation_number", "pce_svn", "qe_svn"].map(String::from);
    let module_bytes = if tee == Tee::Tdx { 16 } else { 0 };
    whole.into_iter().chain(bytes("cpu_svn", 16)).chain(bytes("tee_svn", module_bytes))
}

pub fn appraise(tee: Tee, claims: &QuoteClaims, info: &TcbInfo, validity: Validity) -> Tcb {
    let QuoteClaims { platform, qe, report, .. } = claims;
    // A TD reports the module that launched it and, from TDX 1.5, the one that runs it now.
    let launch = report.as_td10().map(|report| report.tee_tcb_svn);
    let current = report.as_td15().map(|report| report.tee_tcb_svn2);

    let mut verdicts = Vec::new();
    for merged in [&platform.tcb_level].into_iter().chain(&platform.current_tcb_level) {
        // `dcap-qvl` has mixed the module's verdict into the level, so take it as Intel wrote it.
        let level = info.tcb_levels.iter().find(|level| level.tcb == merged.tcb).unwrap_or(merged);
        verdicts.push((level.tcb_status, &level.advisory_ids));
    }
    for svn in launch.iter().chain(&current) {
        let module = info.tdx_module_identity(svn).ok().flatten();
        let mut levels = module.into_iter().flat_map(|module| &module.tcb_levels);
        let level = levels.find(|level| level.shortfall(svn).is_none());
        verdicts.extend(level.map(|level| (level.tcb_status, &level.advisory_ids)));
    }
    verdicts.push((qe.tcb_level.tcb_status, &qe.tcb_level.advisory_ids));

    let whole =
        [claims.tcb.eval_data_number, platform.pck.pce_svn.into(), qe.report.isv_svn.into()];
    let bytes = platform.pck.cpu_svn.into_iter().chain(launch.into_iter().flatten());
    Tcb {
        status: claims.tcb.status.to_string(),
        verdicts: verdicts.iter().map(|(status, ids)| (status.to_string(), ids.to_vec())).collect(),
        parts: part_names(tee).zip(whole.into_iter().chain(bytes.map(u32::from))).collect(),
        default_minimums: BTreeMap::new(),
        validity,
    }
}
