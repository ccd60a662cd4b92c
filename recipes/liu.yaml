# Every table and figure of Liu et al. (2018), on a corpus that two cores can manage. docs/results.md reads it.
# The corpus is by tatoeba.org's contributors (CC BY 2.0 FR). Take OPUS's Moses-format files and gzip them here.
name: liu

data:
  languages: [en, zh]
  train: {source: Tatoeba.cmn-en.en.gz, target: Tatoeba.cmn-en.cmn.gz}
  dev: {holdout: 1000}
  test: {holdout: 2000}
  vocabulary: {size: 6000, lowercase: source}

defaults:
  # The paper's schedule. After one that falls to zero, there would be no noise for averaging to remove.
  train: {encoder_layers: 2, decoder_layers: 2, width: 96, heads: 3, epochs: 4, schedule: inverse-sqrt, select: last}

baseline: base
systems:
  base:    {kind: train}
  uniform: {kind: train, seed: 2}
  normal:  {kind: train, init: normal, grid: {seed: [3, 4]}}
  ortho:   {kind: train, seed: 5, init: orthogonal}
  heads:   {kind: train, seed: 6, encoder_layers: 3, decoder_layers: 3, heads: 6}
  wide:    {kind: train, seed: 7, width: 128, heads: 4}
  deep:    {kind: train, seed: 8, encoder_layers: 4}

  r2l:     {kind: train, direction: right-to-left}
  reverse: {kind: train, direction: target-to-source}
  fluency: {kind: neural-lm, decoder_layers: 2, width: 96, heads: 3, epochs: 3}
  ngrams:  {kind: ngram-lm}
  words:   {kind: smt}

  # Figure 3
  window: {kind: average, of: base, grid: {last: [5, 10, 20, 30, 40, 50]}}

  # Table 1
  checkpoints: {kind: ensemble, of: base, checkpoints: 5}
  independent: {kind: ensemble, of: [base, uniform, normal, ortho]}
  mixed:       {kind: ensemble, of: [base, normal/seed=3, heads, wide, deep]}

  # Table 2. The report plots Figure 4 for each.
  regression: {kind: rerank, of: base, method: regression, features: [r2l, reverse, fluency, ngrams, words, length]}
  pairwise:   {like: regression, method: pairwise}
  consensus:  {kind: mbr, of: base}

  # Table 3
  averaged:        {kind: average, of: base}
  normal-averaged: {kind: average, of: normal/seed=3}
  heads-averaged:  {kind: average, of: heads}
  wide-averaged:   {kind: average, of: wide}
  deep-averaged:   {kind: average, of: deep}
  ensemble: {kind: ensemble, of: [averaged, normal-averaged, heads-averaged, wide-averaged, deep-averaged]}
  combined: {kind: mbr, of: ensemble}

  # In place of the paper's last step, Tutti's own.
  final: {kind: rerank, of: ensemble, features: [r2l, reverse, fluency, ngrams, words, mbr, length]}
