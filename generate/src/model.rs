//! The model's equations, for one token.
//!
//! With one token every product has a vector on one side, so it is a sum over a row, and its speed is that of
//! reading the weights. Each call on the stream is one launch. Weights keep their stored type, and all else is `f32`.

use hip_tensor::{Dyn, Expr, Kind, Result, Storage, Stream, Tensor, TensorBase};

use crate::Config;
use crate::state::State;

type Weight = Tensor<Dyn>;

/// A model's weights, on a device.
pub struct Model {
    pub(crate) config: Config,
    embedding: Weight,
    layers: Vec<Layer>,
    final_gain: Weight,
    /// `None` if the embedding serves as the last product's matrix too.
    unembedding: Option<Weight>,
}

struct Layer {
    attention_gain: Weight,
    /// The heads of the queries, the keys and the values, each as two halves: `[heads, 2, head_dim / 2, width]`.
    qkv: Weight,
    out: Weight,
    mlp_gain: Weight,
    gate: Weight,
    up: Weight,
    down: Weight,
}

impl Model {
    /// `weight` gives the tensor that has this name and shape in a checkpoint.
    pub fn new(
        s: &Stream,
        config: Config,
        mut weight: impl FnMut(&str, &[usize]) -> anyhow::Result<Weight>,
    ) -> anyhow::Result<Self> {
        let Config { words, width, hidden, heads, groups, head_dim, .. } = config;
        let embedding = weight("model.embed_tokens.weight", &[words, width])?;
        let mut layers = Vec::new();
        for number in 0..config.layers {
            let mut part =
                |name, shape: &[usize]| weight(&format!("model.layers.{number}.{name}.weight"), shape);
            let q = part("self_attn.q_proj", &[heads * head_dim, width])?;
            let k = part("self_attn.k_proj", &[groups * head_dim, width])?;
            let v = part("self_attn.v_proj", &[groups * head_dim, width])?;
            anyhow::ensure!(
                q.dtype() == k.dtype() && k.dtype() == v.dtype(),
                "layer {number} has q_proj, k_proj and v_proj of different types"
            );
            layers.push(Layer {
                attention_gain: part("input_layernorm", &[width])?,
                qkv: s.cat(&[q, k, v], 0)?.into_shape([heads + 2 * groups, 2, head_dim / 2, width])?,
                out: part("self_attn.o_proj", &[width, heads * head_dim])?,
                mlp_gain: part("post_attention_layernorm", &[width])?,
                gate: part("mlp.gate_proj", &[hidden, width])?,
                up: part("mlp.up_proj", &[hidden, width])?,
                down: part("mlp.down_proj", &[width, hidden])?,
            });
        }
        let final_gain = weight("model.norm.weight", &[width])?;
        let unembedding = (!config.is_tied).then(|| weight("lm_head.weight", &[words, width])).transpose()?;
        Ok(Self { config, embedding, layers, final_gain, unembedding })
    }

    /// Reads the state's token, replaces it with the likeliest next one, and returns the logits.
    pub(crate) fn step(&self, s: &Stream, state: &mut State) -> Result<Tensor<f32>> {
        let Config { layers, words, width, hidden, heads, groups, head_dim, epsilon, .. } = self.config;
        let State { token, position, has_met_nan, qkv, cache, turns } = state;

        let mut x = s.to::<f32>(&s.index_select(&self.embedding, 0, token)?)?.into_shape([width])?;
        let turn =
            s.index_select(turns, 0, position)?.into_shape([2, heads + 2 * groups, head_dim / 2, 1])?;
        let (cos, sin) = (turn.select(0, 0)?, turn.select(0, 1)?);

        for (number, layer) in self.layers.iter().enumerate() {
            // Project, and turn each pair (a, b) by its angle: the rotary position embedding.
            let halves = [layer.qkv.select(1, 0)?, layer.qkv.select(1, 1)?];
            let [a, b] =
                halves.each_ref().map(|half| product_of_norm(half, &x, &layer.attention_gain, epsilon));
            let (first, second) = qkv.view_mut().select(0, number)?.split_at(1, 1)?;
            let turned = (&a * &cos - &b * &sin, b * &cos + a * &sin);
            s.eval_into(turned, (&mut first.squeeze(1)?, &mut second.squeeze(1)?))?;

            // Attend. The dims are the group, the query within its group, the head's own dim and the place.
            let (q, kv) =
                qkv.select(0, number)?.reshape([heads + 2 * groups, 1, head_dim, 1])?.split_at(0, heads)?;
            let (q, (k, v)) = (q.reshape([groups, heads / groups, head_dim, 1])?, kv.split_at(0, groups)?);
            let (earlier_k, earlier_v) = cache.select(0, number)?.unsqueeze(1)?.split_at(0, groups)?;
            let [keys, values] = [(&k, &earlier_k), (&v, &earlier_v)]
                .map(|(new, earlier)| Expr::index(-1).eq(&*position).where_cond(new, earlier));
            let scores = (&q * keys).sum([2]) * (head_dim as f64).sqrt().recip();
            let scores = s.eval(Expr::index(-1).le(&*position).where_cond(scores, f64::NEG_INFINITY))?;
            let mixed = s.eval((values * scores.softmax([-1])).sum([-1]))?.into_shape([heads * head_dim])?;
            s.update(&mut x.view_mut().unsqueeze(1)?, |x| x + product(&layer.out, &mixed))?;

            // Feed forward.
            let [gate, up] =
                [&layer.gate, &layer.up].map(|w| product_of_norm(w, &x, &layer.mlp_gain, epsilon));
            let h = s.eval(gate.silu() * up)?.into_shape([hidden])?;
            s.update(&mut x.view_mut().unsqueeze(1)?, |x| x + product(&layer.down, &h))?;
        }

        // All the layers' new keys and values join the cache in one launch.
        let (_, kv) = qkv.reshape([layers, heads + 2 * groups, head_dim, 1])?.split_at(1, heads)?;
        s.index_copy(&kv, 3, position, cache)?;

        let unembedding = self.unembedding.as_ref().unwrap_or(&self.embedding);
        let h = s.eval(x.rms_norm([-1], &self.final_gain, epsilon).to::<f32>())?;
        let logits = s.eval(product(unembedding, &h))?.into_shape([words])?;
        s.update((token, position, has_met_nan), |(_, position, has_met_nan)| {
            (logits.argmax(0), position + 1, has_met_nan | logits.is_nan().any([0]))
        })?;
        Ok(logits)
    }
}

/// A matrix times a vector, as a column.
fn product<'a>(matrix: &'a TensorBase<impl Storage, impl Kind>, vector: &'a Tensor<f32>) -> Expr<'a, f32> {
    (matrix.to::<f32>() * vector).sum([-1])
}

/// A matrix times the RMS norm of `x`. The norm's scale comes out of the sum, so one pass serves both.
fn product_of_norm<'a>(
    matrix: &'a TensorBase<impl Storage, impl Kind>,
    x: &'a Tensor<f32>,
    gain: &'a Weight,
    epsilon: f64,
) -> Expr<'a, f32> {
    (matrix.to::<f32>() * (x * gain.to::<f32>())).sum([-1]) * ((x * x).mean([-1]) + epsilon).rsqrt()
}
