//! What a step reads and advances. It is all on the device, so one graph serves every step.

use hip_tensor::{Result, Stream, Tensor};

use crate::Config;

/// A *place* is the room for one token of the text.
pub struct State {
    pub token: Tensor<i64>,
    pub position: Tensor<i32>,
    /// Whether any step's logits have had a NaN.
    pub has_met_nan: Tensor<bool>,
    /// This token's queries, keys and values, each head as two halves: `[layers, heads + 2 * groups, 2, head_dim / 2, 1]`.
    pub qkv: Tensor<f32>,
    /// The heads of the earlier tokens' keys, and then of their values: `[layers, 2 * groups, head_dim, places]`.
    pub cache: Tensor<f32>,
    /// The cosine and sine by which each pair of each head turns: `[places, 2, heads + 2 * groups, head_dim / 2]`.
    pub turns: Tensor<f32>,
}

impl State {
    pub fn new(s: &Stream, config: &Config, places: usize) -> Result<Self> {
        let Config { layers, heads, groups, head_dim, .. } = *config;
        Ok(Self {
            token: s.zeros([1])?,
            position: s.zeros([1])?,
            has_met_nan: s.zeros([1])?,
            qkv: s.zeros([layers, heads + 2 * groups, 2, head_dim / 2, 1])?,
            cache: s.zeros([layers, 2 * groups, head_dim, places])?,
            turns: turns(s, config, places)?,
        })
    }
}

/// The values' heads get an angle of 0, so that one expression serves them with the queries' and the keys'.
fn turns(s: &Stream, config: &Config, places: usize) -> Result<Tensor<f32>> {
    let (frequencies, mut table) = (config.frequencies(), Vec::new());
    for place in 0..places {
        // Models are trained with the angle rounded to f32. The rest is in f64, where hosts differ too little to show.
        let angles = frequencies.iter().map(|frequency| f64::from(place as f32 * frequency));
        table.extend(angles.clone().map(f64::cos).chain(angles.map(f64::sin)).map(|value| value as f32));
    }
    let shape = |heads| [places, 2, heads, frequencies.len()];
    let (turning, still) = (s.upload(&table, shape(1))?, s.upload(&[1.0, 0.0], [2, 1, 1])?);
    s.cat(
        &[turning.broadcast(shape(config.heads + config.groups))?, still.broadcast(shape(config.groups))?],
        2,
    )
}
