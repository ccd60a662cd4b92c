# The experiment of Liu et al. (2018) at its own size, for a GPU cluster: Transformer big, five mixed members, 50-best.
# It has never been run to the end. The paper trains on 9 million English-Chinese pairs; name your own files here.
# It does not state its batch size or its warm-up, so those two are usual values.
name: liu-full-size

data:
  languages: [en, zh]
  train: {source: "train/*.en.gz", target: "train/*.zh.gz"}
  dev: {source: dev.en, target: dev.zh}
  test: {source: test.en, target: test.zh}
  filter: {min_words: 3, max_words: 100, min_aligned: 0.3, drop_worst_perplexity: 0.05}
  vocabulary: {size: 80000, joint: false}

defaults:
  train:
    preset: big
    optimizer: adam
    schedule: inverse-sqrt
    warmup: 16000
    batch_tokens: 12000
    updates: 300000
    dropout: 0.1
    resources: {gpus: 3}

baseline: base
systems:
  base:  {kind: train}
  twin:  {kind: train, seed: 2, init: normal}
  heads: {kind: train, seed: 3, encoder_layers: 8, decoder_layers: 8, width: 960, heads: 24}
  tall:  {kind: train, seed: 4, encoder_layers: 8, decoder_layers: 8, heads: 32}
  deep:  {kind: train, seed: 5, encoder_layers: 10}

  base-averaged:  {kind: average, of: base}
  twin-averaged:  {kind: average, of: twin}
  heads-averaged: {kind: average, of: heads}
  tall-averaged:  {kind: average, of: tall}
  deep-averaged:  {kind: average, of: deep}
  ensemble: {kind: ensemble, of: [base-averaged, twin-averaged, heads-averaged, tall-averaged, deep-averaged]}

  r2l:     {kind: train, direction: right-to-left}
  reverse: {kind: train, direction: target-to-source}
  fluency: {kind: neural-lm, preset: base}
  ngrams:  {kind: ngram-lm, prune: true}
  words:   {kind: smt}

  reranked:
    kind: rerank
    of: ensemble
    candidates: 50
    features: [r2l, reverse, fluency, ngrams, words, length]
    grid: {method: [regression, pairwise, optuna]}
  final: {kind: mbr, of: ensemble, candidates: 50}
