//! Running a model's step as one graph, again and again.

use std::ops::ControlFlow;

use anyhow::{Result, ensure};
use hip_tensor::{Graph, Pinned, Stream, Tensor};

use crate::state::State;
use crate::{Config, Model};

/// One sequence of tokens, which grows by a token with each replay of a graph.
pub struct Decoder<'a> {
    stream: &'a Stream,
    config: &'a Config,
    state: State,
    step: Graph,
    logits: Tensor<f32>,
    free_places: usize,
}

impl<'a> Decoder<'a> {
    /// Records the step, with a cache that has places for so many tokens. Every step reads all of the cache.
    pub fn new(stream: &'a Stream, model: &'a Model, places: usize) -> Result<Self> {
        let config = &model.config;
        config.check_length(places)?;
        let mut state = State::new(stream, config, places)?;
        let (step, logits) = stream.capture_returning(|recorder| model.step(recorder, &mut state))?;
        Ok(Self { stream, config, state, step, logits, free_places: places })
    }

    /// Has the model read these tokens, whatever it would have chosen itself.
    pub fn feed(&mut self, tokens: &[u32]) -> Result<()> {
        self.config.check_tokens(tokens)?;
        self.require_places(tokens.len())?;
        for &token in tokens {
            self.stream.set(token, &mut self.state.token)?;
            self.advance()?;
        }
        Ok(())
    }

    /// The model's score for each token that might come next.
    pub fn logits(&self) -> Result<Vec<f32>> {
        Ok(self.stream.download(&self.logits)?)
    }

    /// Gives `take` the likeliest next token, `count` times or until it breaks off. The last needs no place.
    /// It fails afterwards if any step's scores were NaN.
    pub fn generate(
        mut self,
        count: usize,
        mut take: impl FnMut(u32) -> Result<ControlFlow<()>>,
    ) -> Result<()> {
        self.require_places(count.saturating_sub(1))?;
        let mut token = Pinned::zeroed(self.stream.device(), 1)?;
        for still_to_come in (0..count).rev() {
            let download = self.stream.download_async(&self.state.token, token)?;
            // The token is already where the next step reads it, so the device need not wait for the host.
            if still_to_come > 0 {
                self.advance()?;
            }
            token = download.wait()?;
            if take(token[0].try_into()?)?.is_break() {
                break;
            }
        }
        let is_sound = self.stream.download(&self.state.has_met_nan)? == [false];
        ensure!(is_sound, "the model's scores are NaN, so its tokens mean nothing; are its weights damaged?");
        Ok(())
    }

    fn require_places(&self, count: usize) -> Result<()> {
        ensure!(
            count <= self.free_places,
            "the cache has room for {} more tokens, not {count}",
            self.free_places
        );
        Ok(())
    }

    fn advance(&mut self) -> Result<()> {
        self.free_places -= 1;
        Ok(self.stream.replay(&self.step)?)
    }
}
