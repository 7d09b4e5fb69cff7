//! Bringing the state up to date from peers, and keeping enough log for peers to do the same.

use recipe_core::planted::Fault;

use super::Member;
use super::steering::adopt_announced;
use crate::state::{Basis, Image, ImportError};
use crate::surroundings::Surroundings;
use crate::transfer::{Goal, Want};
use crate::{Failure, Limits, TICK};

impl Member {
    pub(super) fn fetch(&mut self, env: &mut Surroundings) {
        let log = &self.state.log;
        // Without a live majority, catching up would only hide from the owner that a disk was empty.
        let may_catch_up = self.views.hears_quorum()
            && self.awaited_opening().is_none()
            && !self.views.is_stopped()
            && log.weight_after(log.synced()) < self.longest_log(env);
        if self.session.is_some() || env.now < self.fetch_after {
            return;
        }
        let towards_target = self.target.and_then(|target| self.views.goal(Some(target)));
        if let Some(goal) = towards_target
            .or_else(|| self.missing_records())
            .or_else(|| self.views.goal(None).filter(|_| may_catch_up))
        {
            self.transfer.pursue(goal, &self.state, env);
        }
    }

    pub(super) fn finish_fetch(
        &mut self,
        goal: Goal,
        image: Option<Image>,
        env: &mut Surroundings,
    ) -> Result<(), Failure> {
        // The target must still stand in the light of all that has been heard.
        self.steer(env)?;
        let adopted = image.ok_or(ImportError::Misfit).and_then(|image| match goal.want {
            Want::Log(_) => self.adopt(image, env),
            Want::Records { after, .. } => self.gather(goal, after, image),
        });
        match adopted {
            Ok(()) => _ = self.requests.apply(&mut self.state, &mut env.front)?,
            Err(ImportError::Store(error)) => return Err(error.into()),
            Err(ImportError::Misfit) => {
                self.views.note_failed_source(goal.source);
                self.fetch_after = env.now + TICK;
            }
        }
        self.must_steer = true;
        Ok(())
    }

    /// The target may replace our log. Anything else may only add committed entries to it, since
    /// ours may be one of the copies that a write's durability rests on.
    fn adopt(&mut self, mut image: Image, env: &mut Surroundings) -> Result<(), ImportError> {
        if self.session.is_some() || self.views.view().is_none() {
            return Ok(());
        }
        let (basis, old_view) = (image.basis(), self.state.log.end().view);
        let has_pages = !matches!(basis, Basis::Log(_));
        if Some(image.end()) != self.target {
            image.keep_committed();
            let (log, end) = (&mut self.state.log, image.end());
            if log.holds(end) {
                return Ok(log.commit(end.index)?);
            }
            // Half a handover would pass for a whole one, so ours is not cut, and we take none unless
            // it stands for all of the target.
            let is_target =
                self.target.is_some_and(|it| (it.view, it.index) == (end.view, end.index));
            if !is_target && (log.agrees_up_to(end) || end.is_handover())
                || has_pages && end < log.end()
            {
                return Err(ImportError::Misfit);
            }
        }
        self.state.adopt(image)?;
        if self.state.log.end().view != old_view {
            adopt_announced(&self.state.latest_regime(), env);
        }
        if has_pages {
            env.counters.page_transfers += 1;
            self.journal.iter_mut().for_each(|journal| journal.note_jump(basis));
            self.requests.note_jump(&self.state, &mut env.front);
        } else {
            env.counters.log_transfers += 1;
        }
        Ok(())
    }

    /// Copying all pages takes time in proportion to the data, and the writes of that time must
    /// still be in the log afterwards.
    fn longest_log(&self, env: &Surroundings) -> u64 {
        let Limits { log_bytes, catch_up_log_bytes, .. } = env.limits;
        let most = if Fault::EndlessCatchUpLog.is_planted() {
            u64::MAX
        } else {
            catch_up_log_bytes as u64
        };
        self.state.store.payload_bytes().min(most).max(log_bytes as u64)
    }

    pub(super) fn trim(&mut self, env: &Surroundings) {
        let (slowest, is_catching_up) = self.views.slowest();
        let kept = if is_catching_up { self.longest_log(env) } else { env.limits.log_bytes as u64 };
        let log = &mut self.state.log;
        // A seat that restarts has lost its last commits, and should not need pages for those.
        let slowest = slowest.min(log.index_within(env.limits.log_bytes as u64 / 16));
        log.trim(slowest.max(log.index_within(kept)).min(self.state.applied.index));
    }
}
