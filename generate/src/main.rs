//! The command: a model's folder and a prompt in, text out.

use std::io::{self, Write};
use std::ops::ControlFlow;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use clap::Parser;
use hip_tensor::{Compiling, Device, Stream};
use hip_tensor_generate::{Checkpoint, Config, Decoder, Model, read_text, seeded_weight};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use tokenizers::{DecodeOptions, EncodeOptions, Override, Tokenizer};

/// Continues a prompt with a Llama-family model, always taking the likeliest token.
///
/// It runs on the best device, or on the one that HIP_TENSOR_DEVICE names.
#[derive(Parser)]
#[command(version)]
struct Arguments {
    /// A folder with config.json, tokenizer.json, and model.safetensors or its shards
    model_dir: PathBuf,
    /// The text to continue
    #[arg(required_unless_present = "seeded")]
    prompt: Option<String>,
    /// The most tokens to generate; the model may end its text sooner
    #[arg(long, value_name = "N", default_value_t = 32, value_parser = clap::value_parser!(u32).range(1..))]
    tokens: u32,
    /// Print the tokens' numbers in place of their text
    #[arg(long)]
    ids: bool,
    /// Only time the model: read config.json alone, and make up the weights on the device
    #[arg(long, conflicts_with_all = ["prompt", "ids"])]
    seeded: bool,
    /// Use the library's built-in kernels, even if there is a compiler to make faster ones
    #[arg(long)]
    no_compile: bool,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        // The reader, such as `head`, has seen enough.
        Err(error) if error.downcast_ref().map(io::Error::kind) == Some(io::ErrorKind::BrokenPipe) => {
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("error: {error:#}");
            ExitCode::FAILURE
        }
    }
}

fn run(arguments: &Arguments) -> Result<()> {
    let config = Config::read(&arguments.model_dir)?;
    match &arguments.prompt {
        Some(prompt) => continue_text(arguments, &config, prompt),
        None => time_seeded(arguments, config),
    }
}

fn continue_text(arguments: &Arguments, config: &Config, prompt: &str) -> Result<()> {
    // All that can be refused is looked at before the weights are loaded, which may take long.
    let tokenizer = read_tokenizer(&arguments.model_dir)?;
    let prompt = encode(&tokenizer, prompt)?;
    ensure!(!prompt.is_empty(), "the prompt has no tokens");
    config.check_tokens(&prompt)?;
    config.check_length(prompt.len() + arguments.tokens as usize - 1)?;
    let checkpoint = Checkpoint::open(&arguments.model_dir)?;

    let stream = open_stream()?;
    let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}")?;
    let bar = ProgressBar::new(checkpoint.bytes()).with_style(style).with_finish(ProgressFinish::AndClear);
    let model = checkpoint.load(&stream, config.clone(), move |bytes| bar.inc(bytes))?;

    // A token's text can depend on those before it, and a character can take several tokens.
    let mut text = tokenizer.decode_stream(prompt.clone(), DecodeOptions::default());
    let mut decode = |token| text.step(&[token]).map_err(|cause| anyhow!(cause));
    let mut out = io::stdout().lock();
    let speed = generate(&stream, &model, &prompt, arguments, |token| {
        if config.is_end(token) {
            return Ok(ControlFlow::Break(()));
        }
        let piece = if arguments.ids { format!("{token} ") } else { decode(token)?.unwrap_or_default() };
        out.write_all(piece.as_bytes())?;
        Ok(ControlFlow::Continue(out.flush()?))
    })?;
    writeln!(out)?;
    eprintln!("{speed}");
    Ok(())
}

fn time_seeded(arguments: &Arguments, config: Config) -> Result<()> {
    config.check_length(arguments.tokens as usize)?;
    let stream = open_stream()?;
    let model = Model::new(&stream, config, |name, shape| Ok(seeded_weight(&stream, name, shape)?))?;
    let speed = generate(&stream, &model, &[0], arguments, |_| Ok(ControlFlow::Continue(())))?;
    Ok(writeln!(io::stdout(), "{speed}")?)
}

fn read_tokenizer(folder: &Path) -> Result<Tokenizer> {
    let path = folder.join("tokenizer.json");
    let tokenizer = tokenizers::from_str(&read_text(&path)?).map_err(|cause| anyhow!(cause));
    tokenizer.with_context(|| format!("cannot read {}", path.display()))
}

fn encode(tokenizer: &Tokenizer, text: &str) -> Result<Vec<u32>> {
    // A tokenizer's file may ask for the fixed lengths that it was trained with.
    let mut options = EncodeOptions::default();
    (options.padding, options.truncation) = (Override::Off, Override::Off);
    let encodings = tokenizer.encode(text, &options).wait().map_err(|cause| anyhow!(cause))?;
    Ok(encodings.iter().flat_map(|encoding| encoding.ids()).copied().collect())
}

fn open_stream() -> Result<Stream> {
    let device = Device::best()?;
    eprintln!("Loading on {device}");
    Ok(device.stream()?)
}

/// Returns a line that says how fast it went.
fn generate(
    stream: &Stream,
    model: &Model,
    prompt: &[u32],
    arguments: &Arguments,
    mut take: impl FnMut(u32) -> Result<ControlFlow<()>>,
) -> Result<String> {
    if !arguments.no_compile && stream.device().can_compile() {
        eprintln!("Compiling the step's kernels, unless they are cached; --no-compile skips this");
        // A step's smallest expressions count too, since each waits for the one before.
        stream.device().set_compiling(Compiling::Always);
    }
    let count = arguments.tokens as usize;
    let mut decoder = Decoder::new(stream, model, prompt.len() + count - 1)?;
    // The prompt's last step gives the first new token, so the clock starts before it.
    let (earlier, last) = prompt.split_at(prompt.len() - 1);
    decoder.feed(earlier)?;
    stream.synchronize()?;
    let (start, mut made) = (Instant::now(), 0);
    decoder.feed(last)?;
    decoder.generate(count, |token| {
        made += 1;
        take(token)
    })?;
    let each = start.elapsed().as_secs_f64() / f64::from(made);
    Ok(format!("{made} tokens at {:.1} tokens a second, or {:.0} µs each", 1.0 / each, each * 1e6))
}
