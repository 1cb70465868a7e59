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
SIGLIP=google/siglip-base-patch16-224
siglip=$(settings features.backbone=$SIGLIP)
flickr_photos="--captions $data/flickr8k/dataset_flickr8k.json --images $data/flickr8k/images"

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
    local recipe="$narrow $(settings train.epochs=6 decoder.dropout=0.5)"
    prepare flickr-resnet-grid $flickr_photos --preset grid $resnet
    prepare flickr-detr $flickr_photos --preset yao $resnet $(settings features.size=288 detector.size=384)
    row flickr-pixel2caption-att flickr-resnet-grid --preset pixel2caption-att $recipe
    row flickr-up-down flickr-detr --preset up-down $recipe
    prepare flickr --graphs flickr-detr --relations relations
    row flickr-g-lstm-att flickr --preset g-lstm-att $recipe
}

entities() {
    prepare entities --graphs "$data/flickr8k/entities.json" --preset union $flickr_photos $siglip
    train faster-rcnn entities --preset faster-rcnn $(settings model.backbone=$SIGLIP \
        model.size=224 model.freeze_backbone=true model.anchors=[24,48,96,192] model.channels=128 \
        model.hidden=512 model.proposals=100 model.sampled_regions=32 flip=false \
        train.optimizer=adam train.learning_rate=1e-3 train.weight_decay=0.05 train.schedule=cosine \
        train.warmup_steps=100 train.batch_size=8 train.epochs=3 train.val_images=200)
    score faster-rcnn faster-rcnn entities --split val
}

pixels() {
    entities
    # `motifnet` at the sizes of `motifnet-layout`, so that the two differ in their pixels alone.
    local -A presets=([frequency]=frequency [pair-classifier]=pair-classifier
        [pair-layout]="pair-classifier --set model.pixels=false" [motifnet-layout]=motifnet-layout
        [motifnet]="motifnet-layout $(settings model.pixels=true model.union_channels=32)")
    for seed in 0 1 2; do
        local modes=predcls
        [ $seed = 0 ] && modes+=,sgcls,sgdet
        for name in "${!presets[@]}"; do
            train $name-$seed entities --preset ${presets[$name]} $(settings train.seed=$seed train.epochs=6)
            score $name-$seed $name-$seed entities --modes $modes --detector faster-rcnn \
                --per-image $name-$seed.images.json
        done
    done
}

best() {
    prepare flickr-grid $flickr_photos --preset grid $siglip
    row transformer flickr-grid --preset transformer
    row transformer-sc flickr-grid --preset self-critical --init transformer $(settings \
        loss.reward=cider+bleu train.epochs=2 train.batch_size=32 train.learning_rate=5e-5)
}

yao() { # STORE, with regions and predicted relations.
    local recipe=$(settings nodes.channels=128 nodes.project_features=true nodes.dropout=0.1 \
        decoder.embedding=128 decoder.hidden=128 decoder.attention=64 decoder.dropout=0.2 \
        text.max_words=20 loss.sampled_words=256 train.schedule=cosine train.warmup_steps=50 \
        train.learning_rate=6e-3 train.weight_decay=0.1 train.batch_size=32 train.epochs=5 \
        train.validate_every=100000 train.val_images=0)
    test_row() { score $2 $3 $1 --metrics $metrics --per-image $2.images.json; }
    for seed in 0 1 2; do
        local metrics=bleu,cider
        [ $seed = 0 ] && metrics+=,spice
        train $1-up-down-$seed $1 --preset up-down $recipe --set train.seed=$seed
        test_row $1 $1-up-down-$seed $1-up-down-$seed
        for residual in false inside; do
            local run=$1-$residual-$seed
            train $run $1 --preset gcn-lstm $recipe $(settings train.seed=$seed encoder.residual=$residual)
            test_row $1 $1-$residual-semantic-$seed $run/members/0
            test_row $1 $1-$residual-spatial-$seed $run/members/1
            test_row $1 $run $run
        done
    done
}

yao_flickr8k() {
    prepare regions $flickr_photos --preset yao $siglip --detector faster-rcnn --relations pair-classifier-0
    yao regions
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

tables="factual vrd relations pixels best yao_flickr8k flickr8k coco labels boxes"
tables+=" ablation gold_ablation"
for table in ${@:-$tables}; do "$table"; done
