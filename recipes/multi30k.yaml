# English to German on Multi30k, with no outside data. docs/results.md has its scores and its time.
# The corpus is by Elliott, Frank, Sima'an and Specia (2016), for non-commercial research.
name: multi30k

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
  tune: {holdout: 1500}
  vocabulary: {size: 4000, lowercase: source}

baseline: base
systems:
  base:     {kind: train, encoder_layers: 3, decoder_layers: 2, width: 128, feed_forward: 512, epochs: 12}
  twin:     {like: base, seed: 2, init: orthogonal}
  deep:     {like: base, seed: 3, encoder_layers: 4, decoder_layers: 4, feed_forward: 256, epochs: 11}
  wide:     {like: base, seed: 4, encoder_layers: 2, width: 192, heads: 6, epochs: 10}
  rnn:      {kind: train, seed: 11, architecture: rnnsearch, width: 128, epochs: 8}
  forwards: {kind: ensemble, of: [base, twin, deep, wide, rnn]}

  r2l:       {like: base, seed: 5, direction: right-to-left}
  wide-r2l:  {like: wide, seed: 6, direction: right-to-left}
  rnn-r2l:   {like: rnn, seed: 12, direction: right-to-left}
  backwards: {kind: ensemble, of: [r2l, wide-r2l, rnn-r2l]}

  # A model with a vocabulary of its own cannot join an ensemble, but it can score the candidates.
  fine:   {like: base, seed: 8, epochs: 10, vocabulary: {size: 1000, lowercase: source}}
  coarse: {like: r2l, seed: 9, epochs: 10, vocabulary: {size: 9000, model: unigram, lowercase: source}}

  reverse:      {like: base, seed: 7, direction: target-to-source, epochs: 8}
  deep-reverse: {like: deep, seed: 10, direction: target-to-source, epochs: 10, vocabulary: {size: 2000, lowercase: source}}

  fluency: {kind: neural-lm, decoder_layers: 2, width: 128, feed_forward: 512, epochs: 6}
  ngrams:  {kind: ngram-lm}
  words:   {kind: smt}

  # Every method on one member's lists.
  consensus: {kind: mbr, of: base}
  reranked:
    kind: rerank
    of: base
    features: [r2l, wide-r2l, reverse, fluency, ngrams, words, mbr, length]
    grid: {method: [regression, pairwise, optuna]}

  # Both ensembles' lists, pooled. Dev checks the tuning, so no folds are needed.
  final:
    kind: rerank
    of: [forwards, backwards]
    folds: 0
    features: [coarse, fine, reverse, deep-reverse, fluency, ngrams, words, mbr, length]
