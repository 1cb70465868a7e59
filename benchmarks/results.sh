#!/usr/bin/env bash
# Reruns the tables of docs/results.md: results.sh DATA WORK [TABLE...]
#
# DATA holds factual/, coco/, v-coco/, vrd/ and flickr8k/, laid out as docs/results.md says. Stores, runs and
# one JSON file of scores per row go to WORK. What is already there is kept, so it can be restarted.
set -euo pipefail
data=$(realpath "$1")
mkdir -p "$2" && cd "$2"
shift 2

settings() { printf -- '--set %s ' "$@"; }

prepare() { [ -d "$1" ] || graphcap prepare --out "$@"; }

train() { # RUN STORE ARGUMENTS...
    local run=$1 resume=
    shift
    [ -d "$run" ] && resume=--resume
    [ -f "$run.trained" ] && return
    graphcap train "$@" --out "$run" $resume --json >"$run.training"
    mv "$run.training" "$run.trained"
}

score() { # NAME RUN STORE ARGUMENTS...
    local name=$1
    shift
    [ -s "$name.json" ] || graphcap evaluate "$@" --json >"$name.json"
}

row() { train "$@" && score "$1" "$1" "$2"; }

# The papers' presets, narrowed and given a shorter recipe, the same for every row.
narrow=$(settings nodes.channels=256 nodes.project_features=true nodes.dropout=0.1 \
    decoder.embedding=256 decoder.hidden=256 decoder.attention=128 text.min_count=5 \
    text.max_words=20 train.schedule=cosine train.warmup_steps=100 train.learning_rate=3e-3 \
    train.weight_decay=0.1 train.batch_size=32 train.val_images=1000)
resnet=$(settings features.backbone=timm/resnet50.a1_in1k features.stride=32)

factual() {
    prepare factual --graphs "$data/factual"
    local metrics="--metrics bleu,rouge,cider,faithfulness"
    train factual-xe factual --preset factual
    train factual-sc factual --preset factual-self-critical --init factual-xe
    train factual-t5 factual --preset factual $(settings decoder.name=hf:google/flan-t5-small \
        decoder.learning_rate_scale=0.1 train.epochs=1 train.batch_size=64 train.val_images=300)
    for run in factual-xe factual-sc factual-t5; do score $run $run factual $metrics; done
    graphcap ablate factual --preset factual-small --encoders none,gat,gated-gcn,graph-transformer \
        --controls no-edges,rewired,shuffled-labels,reversed --split test --out factual-encoders
    graphcap ablate factual --preset g-lstm --encoders 'none,gat[residual=false]' --split test \
        --vary decoder.name=lstm,lstm-attention --out factual-g-lstm $(settings \
        nodes.attributes=true nodes.channels=128 decoder.embedding=128 decoder.hidden=128 \
        decoder.attention=64 decoder.dropout=0.1 text.min_count=2 text.max_words=20 train.epochs=3 \
        train.batch_size=128 train.learning_rate=8e-3 train.schedule=cosine train.warmup_steps=20 \
        train.validate_every=1000 loss.sampled_words=256)
}

vrd() {
    prepare vrd --graphs "$data/vrd/scene_graphs.json"
    train vrd-frequency vrd --preset frequency
    train vrd-pair-classifier vrd --preset pair-classifier --set model.pixels=false
    train vrd-motifnet-layout vrd --preset motifnet-layout
    for run in vrd-frequency vrd-pair-classifier vrd-motifnet-layout; do
        score $run $run vrd --unique-triplets
    done
}

relations() {
    prepare vrd-vcoco --preset vrd-vcoco \
        --graphs "$data/vrd/scene_graphs.json" --graphs "$data/v-coco/relations.json"
    train relations vrd-vcoco --preset bundled-relations
    [ -s relations.tuned ] || graphcap tune relations vrd-vcoco --json >relations.tuned
    score relations relations vrd-vcoco --unique-triplets
}

flickr8k() {
    local files="--captions $data/flickr8k/dataset_flickr8k.json --images $data/flickr8k/images"
    local recipe="$narrow $(settings train.epochs=6 decoder.dropout=0.5)"
    prepare flickr-grid $files --preset grid $resnet
    prepare flickr-boxes $files --preset yao $resnet $(settings features.size=288 detector.size=384)
    row flickr-pixel2caption-att flickr-grid --preset pixel2caption-att $recipe
    row flickr-up-down flickr-boxes --preset up-down $recipe
    prepare flickr --graphs flickr-boxes --relations relations
    row flickr-g-lstm-att flickr --preset g-lstm-att $recipe
    row flickr-gcn-lstm flickr --preset gcn-lstm $recipe
    score flickr-gcn-lstm-sem flickr-gcn-lstm/members/0 flickr
    score flickr-gcn-lstm-spa flickr-gcn-lstm/members/1 flickr
}

flickr8k_fusion() {
    [ -d flickr-fused ] || graphcap fuse flickr-pixel2caption-att flickr-up-down \
        --data flickr-grid --data flickr --out flickr-fused --value 0.3 --value 0.5 --value 0.7
    score flickr-fused flickr-fused flickr-grid flickr
}

coco_store() {
    prepare coco-boxes --graphs "$data/coco/instances.json" --captions "$data/coco/captions.json" \
        --images "$data/coco/images" --set features.kind=none
    prepare coco --graphs coco-boxes --relations relations
}

coco() {
    coco_store
    local recipe="$narrow $(settings train.epochs=2 decoder.dropout=0.3)"
    for preset in g-lstm g-lstm-att g-lstm-enc g-lstm-enc-att; do
        row coco-$preset coco --preset $preset $recipe
    done
    for preset in g-lstm-enc g-lstm-enc-att; do
        row coco-$preset-residual coco --preset $preset $recipe --set encoder.residual=true
    done
}

detector() {
    prepare v-coco-photos --graphs "$data/v-coco/relations.json" --images "$data/coco/images" \
        --preset union --set features.size=320
    # Few enough photos to fit: V-COCO's 36 test photos, as training data.
    mkdir -p few && cp "$data/v-coco/splits/test.txt" few/train.txt
    prepare few-photos --graphs v-coco-photos --splits few
    train faster-rcnn few-photos --preset faster-rcnn-resnet $(settings \
        model.backbone=timm/resnet18.a1_in1k model.size=320 model.freeze_backbone=true \
        model.anchors=[16,32,64,128,256] model.channels=128 model.hidden=256 model.proposals=200 \
        model.sampled_regions=64 flip=false train.optimizer=adam train.learning_rate=1e-3 \
        train.schedule=cosine train.warmup_steps=20 train.batch_size=2 train.epochs=30 \
        train.precision=auto)
    score faster-rcnn faster-rcnn few-photos --split train
}

pixels() {
    local small=$(settings model.hidden=64 model.pair_width=256 model.union_channels=32 \
        train.optimizer=adam train.learning_rate=1e-3 train.epochs=3 sampling.per_image=32)
    for preset in motifnet pair-classifier; do
        row v-coco-$preset v-coco-photos --preset $preset $small
    done
}

labels() {
    coco_store
    for seed in 0 1; do
        for kind in index text; do
            train labels-$kind-$seed coco-boxes $(settings train.epochs=1 train.seed=$seed nodes.labels=$kind)
        done
    done
    train labels-copying coco-boxes $(settings train.epochs=1 text.copying=true)
}

boxes() {
    coco_store
    train cross-entropy coco-boxes --preset boxes
    train self-critical coco-boxes --preset boxes-self-critical --init cross-entropy $(settings \
        train.batch_size=64 train.learning_rate=1.5e-4)
    train continued coco-boxes --preset boxes-self-critical --init self-critical $(settings \
        train.seed=1 train.epochs=4 train.batch_size=64 train.learning_rate=1e-4 search.length_penalty=1)
    for run in cross-entropy continued; do
        score $run-val $run coco-boxes --split val --output $run-val-captions.json
    done
}

study=$(settings nodes.labels=index nodes.channels=128 decoder.embedding=128 decoder.hidden=128 decoder.attention=64 \
    decoder.dropout=0.1 train.batch_size=32 train.learning_rate=6e-3 train.val_images=500)
encoders="--encoders none,gat,gated-gcn,graph-transformer --controls no-edges --set view=scene"

ablation() {
    coco_store
    graphcap ablate coco $encoders $study --set train.epochs=1 --out ablation
}

gold_ablation() {
    prepare v-coco --graphs "$data/v-coco/relations.json" --captions "$data/coco/captions.json"
    graphcap ablate v-coco $encoders $study --set train.epochs=4 --out gold-ablation
}

tables="factual vrd relations detector pixels flickr8k flickr8k_fusion coco labels boxes"
tables+=" ablation gold_ablation"
for table in ${@:-$tables}; do "$table"; done
