"""Train every shipped weight: `python -m training DIRECTORY`. `training/README.md` describes the stages."""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

from training import sources
from training.classifier_examples import TextPair, build_answer_pairs, build_relation_pairs
from training.judge_calibration import fit_answer_calibration, fit_judge_calibrations
from training.optimization import save_network
from training.pair_filter import fit_pair_filter
from training.ranker import fit_calibrations, fit_ranker
from training.ranking_cases import collect_cases, load_encoder
from wellkept.core.context import Engine
from wellkept.embedding.judge import Judge
from wellkept.embedding.model_files import ADAPTER_DIRECTORY, JUDGE_MODEL, fetch_model, find_model
from wellkept.ranking.relevance import get_profile
from wellkept.settings import DEFAULT_MODEL, load_settings
from wellkept.text.tokenization import is_english


def train_adapters(public_directory: Path) -> None:
    """Only this stage needs PyTorch."""
    from benchmarks.labelled_data import read_prompts
    from training.classifier import ClassifierOptions, train_classifier
    from training.encoder import EncoderOptions, train_encoder
    from training.judge import JudgeOptions, train_judge
    from training.retrieval_examples import build_groups
    from training.transformer import save_adapter
    from wellkept.embedding.tokenizer import Tokenizer

    files, judge_files = (find_model(name) or fetch_model(name) for name in (DEFAULT_MODEL, JUDGE_MODEL))
    tokenizer = Tokenizer(files.tokenizer)
    model_sets, _ = sources.split_sets(sources.load_sets(public_directory))
    encoder = train_encoder(files.weights, tokenizer, build_groups(model_sets), EncoderOptions())
    save_adapter(encoder, ADAPTER_DIRECTORY / "encoder.npz")
    pairs = build_relation_pairs(sources.read_changes(), model_sets, load_encoder())
    answer_pairs = build_answer_pairs(sources.read_changes(), model_sets, load_encoder())
    english_pairs = ([pair for pair in each if _is_english_pair(pair)] for each in (pairs, answer_pairs))
    judge = train_judge(judge_files, *english_pairs, JudgeOptions())
    save_adapter(judge, ADAPTER_DIRECTORY / "judge.npz")
    other_pairs = [pair for pair in pairs if not _is_english_pair(pair)]
    prompts = [prompt for path in sources.list_files("prompts") for prompt in read_prompts(path)]
    classifier = train_classifier(files.weights, tokenizer, pairs + 2 * other_pairs, prompts, ClassifierOptions())
    save_adapter(classifier, ADAPTER_DIRECTORY / "classifier.npz")


def _is_english_pair(pair: TextPair) -> bool:
    return is_english(pair.first) and is_english(pair.second)


def fit_networks(public_directory: Path) -> None:
    model_sets, ranker_sets = sources.split_sets(sources.load_sets(public_directory))
    changes = [change for lines in sources.read_changes().values() for change in lines]
    save_network(fit_pair_filter(load_encoder(), changes, model_sets, ranker_sets), "pair_filter")
    stores = [corpus for corpora in ranker_sets.values() for corpus in corpora if corpus.replacements]
    with tempfile.TemporaryDirectory() as home, closing(Engine(load_settings(home=Path(home)))) as engine:
        for name, calibration in fit_judge_calibrations(engine, load_encoder(), stores).items():
            save_network(calibration, name)
    custom_sets = {name: ranker_sets[name] for name in sources.CUSTOM_MODEL_SETS}
    for model, sets in ((None, ranker_sets), (sources.CUSTOM_MODEL, custom_sets)):
        with tempfile.TemporaryDirectory() as home:
            cases = collect_cases(sets, Path(home), model)
        profile, ranker = get_profile(has_default_model=model is None), fit_ranker(cases)
        save_network(ranker, f"{profile}_ranker")
        for kind, calibration in fit_calibrations(cases, ranker).items():
            save_network(calibration, f"{profile}_calibration_{kind}")
        if model is None:
            save_network(fit_answer_calibration(Judge(find_model(JUDGE_MODEL)), cases), "answer_calibration")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path, help=f"Holds the public sets: {', '.join(sources.PUBLIC_SETS)}.")
    parser.add_argument("--networks-only", action="store_true", help="Keep the adapters, and fit only the networks.")
    arguments = parser.parse_args()
    if missing_names := [name for name in sources.PUBLIC_SETS if not (arguments.directory / name).is_dir()]:
        parser.error(f"{arguments.directory} lacks the sets {', '.join(missing_names)}.")
    if not arguments.networks_only:
        train_adapters(arguments.directory)
    fit_networks(arguments.directory)


if __name__ == "__main__":
    main()
