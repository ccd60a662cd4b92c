# t5-small on Multi30k: as it comes, fine-tuned in three ways, and pooled with members that are trained from scratch.
# It needs the extra `pretrained`. docs/pretrained.md has its scores and its time.
# The corpus is by Elliott, Frank, Sima'an and Specia (2016), for non-commercial research.
name: pretrained

data:
  languages: [en, de]
  train:
    source:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.en.gz
      sha256: d79cfa999dd4c51d2cb42499b6796d5a882c3a8a961923c25a898c90f8bbd56f
    target:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/train.de.gz
      sha256: 726e39b2fa9eb9ffb6dc763fb35a179f80fae06ffc5d28b6ace5faa883de28a6
  dev:
    source:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.en.gz
      sha256: 14f7d25ddd868909a9213e361768460edcacdd6ab9d1e77b92560dc10c10dc28
    target:
      url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/val.de.gz
      sha256: f0cba2f995189cf5770f29a8a9a537a3ad3f51657ad873405082ff6863a5e75a
  test:
    flickr2016:
      source:
        url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.en.gz
        sha256: 611d361c6334bc7246101d48097c13cf5c4413c5befc793cc629934359d532d9
      target:
        url: https://raw.githubusercontent.com/multi30k/dataset/a3d2e0d26b56f3846f66a952536ffed4e401d05a/data/task1/raw/test_2016_flickr.de.gz
        sha256: 9204244e408ccb38d2a55cfcd344df15005fc42a07a6e55ca6c52b6ababb8cc8
  # Dev's German is wordier than the corpus's, so weights that are tuned on dev make the output too long.
  tune: {holdout: 1000}
  vocabulary: {size: 4000, lowercase: source}

defaults:
  decode: {fast: true}

systems:
  t5:      {kind: pretrained, model: google-t5/t5-small}
  tuned:   {kind: train, from: t5, epochs: 0.5}
  adapted: {like: tuned, lora: 16}
  risk:    {kind: mrt, of: tuned, updates: 60, batch_sentences: 24, samples: 6, validate_every: 30}

  base:    {kind: train, encoder_layers: 3, decoder_layers: 2, width: 128, feed_forward: 512, epochs: 12}
  twin:    {like: base, seed: 2, init: orthogonal}
  r2l:     {like: base, seed: 3, direction: right-to-left, epochs: 10}
  reverse: {like: base, seed: 4, direction: target-to-source, epochs: 6}
  scratch: {kind: ensemble, of: [base, twin]}

  final:   {kind: rerank, of: [risk, scratch], candidates: 12, features: [r2l, reverse, mbr, length], folds: 0}
