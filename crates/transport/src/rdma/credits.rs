//! Flow control: a message is sent only when the peer has a receive posted for it.
//!
//! Each message takes a credit, and returns those that its sender owes. The last credit is kept for
//! an empty message that only returns credits, so the two sides cannot both run dry.

pub struct Credits {
    total: usize,
    held: usize,
    owed: usize,
}

impl Credits {
    /// Both sides begin with `total` receives posted, which is at least four.
    pub fn new(total: usize) -> Self {
        Credits { total, held: total, owed: 0 }
    }

    /// How many messages with data may be sent.
    pub fn for_data(&self) -> usize {
        self.held.saturating_sub(1)
    }

    /// Whether to send an empty message. A single one never calls for another in reply.
    pub fn is_return_due(&self) -> bool {
        self.held > 0 && self.owed >= self.total / 2
    }

    /// Pays for `messages`, and gives the credits that they return.
    pub fn spend(&mut self, messages: usize) -> u32 {
        self.held -= messages;
        std::mem::take(&mut self.owed) as u32
    }

    /// Takes note of a message whose receive has been posted again. A peer that returns more than
    /// it owes overruns only itself.
    pub fn receive(&mut self, returned: u32) {
        self.owed += 1;
        self.held = self.held.saturating_add(returned as usize).min(self.total);
    }
}

#[cfg(test)]
mod tests {
    use std::collections::VecDeque;

    use recipe_core::Entropy;

    use super::*;

    const TOTAL: usize = 4;

    #[test]
    fn in_any_schedule_nobody_is_overrun_all_is_sent_and_silence_follows() {
        for seed in 0..2000 {
            let mut random = Entropy::dangerous_from_seed(seed);
            let mut sides = [(); 2].map(|()| Credits::new(TOTAL));
            let mut unsent = [(); 2].map(|()| random.within(0..30) as usize);
            let mut inboxes = [VecDeque::new(), VecDeque::new()];
            for _ in 0..2000 {
                let me = random.within(0..2) as usize;
                let credits = &mut sides[me];
                let messages = match random.within(0..3) {
                    0 => {
                        inboxes[me].pop_front().inspect(|&returned| credits.receive(returned));
                        0
                    }
                    1 => usize::from(credits.is_return_due()),
                    _ => {
                        let messages = credits.for_data().min(unsent[me]);
                        unsent[me] -= messages;
                        messages
                    }
                };
                inboxes[1 - me].extend((0..messages).map(|_| credits.spend(1)));
                assert!(inboxes[1 - me].len() <= TOTAL);
            }
            assert_eq!(unsent, [0, 0], "seed {seed}");
            assert!(inboxes.iter().all(VecDeque::is_empty), "seed {seed}");
        }
    }
}
