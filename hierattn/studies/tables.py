"""The papers' tables: each row's experiment and published COCO figures, and the claims that rest on them."""

from dataclasses import dataclass
from typing import NamedTuple

YAN = ("bleu_1", "bleu_2", "bleu_3", "bleu_4", "meteor", "cider", "rouge_l")
DOGNIN = ("cider", "bleu_4", "rouge_l", "meteor", "vocabulary_coverage")
CONTROLS = ("cider", "self_retrieval", "vocabulary_coverage", "bleu_4")
REWARDS = ("cider", "self_retrieval", "unsupported", "vocabulary_coverage")


class Row(NamedTuple):
    label: str
    experiment: str | None  # None for a row that is only quoted.
    paper: tuple[float | None, ...] = ()  # In the order of the table's metrics.
    temperature: float | None = None  # Its captions are then sampled.

    @property
    def name(self) -> str:
        """The name by which a `Claim` refers to this row."""
        return f"{self.experiment} at {self.temperature}" if self.temperature else self.experiment or ""


class Claim(NamedTuple):
    """`higher` scores above `lower`."""

    text: str
    higher: str
    lower: str
    metric: str = "cider"


@dataclass(frozen=True)
class PaperTable:
    title: str
    metrics: tuple[str, ...]
    rows: list[Row]
    claims: list[Claim]
    split: str = "test"


#: The rows that carry the headline claims run with several seeds, through these settings.
SEEDED = {"global_mle": "seed", "hier_mle": "seed", "hier_pg": "seed",
          "gan1_scst_coatt": "phases.scst.seed", "gan6_gumbel_st": "phases.gumbel.seed"}  # fmt: skip
SEEDED |= dict.fromkeys(
    ("control_global_linear", "control_hier_linear", "control_shuffled", "control_further_mle", "hier_pg_tuned"), "seed"
)
SEEDED |= dict.fromkeys(("hier_pg_siglip", "hier_pg_authors"), "phases.policy_gradient.seed")
SEEDED |= dict.fromkeys(("control_siglip_mle", "control_authors_mle"), "phases.further_mle.seed")

GLOBAL_LOCAL = (73.036, 53.688, 39.069, 28.551, 25.324, 92.449, 56.539)
HIERARCHICAL = (72.611, 52.769, 37.802, 27.243, 24.731, 88.140, 56.048)
MLE = Row("MLE only", "hier_mle", HIERARCHICAL)
SAMPLED = Row("Control: further MLE, sampled at a temperature of 0.3", "control_further_mle", temperature=0.3)

# fmt: off
TABLES = {
    "yan4": PaperTable("Yan et al., Table 4: attention", YAN, [
        Row("Global", "global_mle", (70.121, 50.304, 35.434, 25.111, 23.658, 84.701, 54.308)),
        Row("Local", "local_mle", (64.059, 42.359, 28.089, 19.033, 20.203, 56.898, 49.861)),
        Row("Hierarchical", "hier_mle", HIERARCHICAL),
    ], [
        Claim("Hierarchical beats global", "hier_mle", "global_mle"),
        Claim("Global beats local", "global_mle", "local_mle"),
    ]),
    "yan5": PaperTable("Yan et al., Table 5: number of objects", YAN, [
        Row("10 objects", "hier_mle_10_objects", (70.601, 50.423, 36.643, 25.389, 24.633, 87.316, 55.241)),
        Row("20 objects", "hier_mle_20_objects", (72.159, 52.498, 37.552, 26.918, 24.725, 88.639, 55.825)),
        Row("30 objects", "hier_mle", HIERARCHICAL),
    ], [
        Claim("More objects help: 20 over 10", "hier_mle_20_objects", "hier_mle_10_objects"),
        Claim("More objects help: 30 over 10", "hier_mle", "hier_mle_10_objects"),
    ]),
    "yan6": PaperTable("Yan et al., Table 6: the sentence discriminator", YAN, [
        MLE,
        Row("1 D step", "hier_pg_sentence", (72.450, 52.845, 38.141, 27.551, 24.543, 87.416, 55.876)),
        Row("5 D steps", "hier_pg_sentence_5d", (72.104, 52.739, 38.122, 27.602, 24.928, 89.072, 56.063)),
    ], [
        Claim("The sentence reward helps, with 1 D step", "hier_pg_sentence", "hier_mle"),
        Claim("The sentence reward helps, with 5 D steps", "hier_pg_sentence_5d", "hier_mle"),
    ]),
    "yan7": PaperTable("Yan et al., Table 7: the coherence discriminators, with controls", YAN, [
        MLE,
        Row("Global, 1 D step", "hier_pg_global", (72.250, 52.290, 37.099, 26.331, 23.815, 84.516, 55.238)),
        Row("Global, 5 D steps", "hier_pg_global_5d", (72.234, 52.120, 36.887, 26.065, 23.957, 84.224, 55.244)),
        Row("Global-local, 1 D step", "hier_pg", GLOBAL_LOCAL),
        Row("Control: constant reward", "hier_pg_constant"),
        Row("Control: further MLE", "hier_mle_longer"),
        Row("Remedy: reward baseline", "hier_pg_baseline"),
    ], [
        Claim("The global-only reward hurts, with 1 D step", "hier_mle", "hier_pg_global"),
        Claim("The global-only reward hurts, with 5 D steps", "hier_mle", "hier_pg_global_5d"),
        Claim("The global-local reward beats MLE", "hier_pg", "hier_mle"),
        Claim("The global-local reward beats the global-only one, with 1 D step", "hier_pg", "hier_pg_global"),
        Claim("The global-local reward beats the global-only one, with 5 D steps", "hier_pg", "hier_pg_global_5d"),
        Claim("The global-local reward beats the sentence reward, with 1 D step", "hier_pg", "hier_pg_sentence"),
        Claim("The global-local reward beats the sentence reward, with 5 D steps", "hier_pg", "hier_pg_sentence_5d"),
        Claim("The global-local reward beats a constant reward", "hier_pg", "hier_pg_constant"),
        Claim("The global-local reward beats further MLE", "hier_pg", "hier_mle_longer"),
        Claim("A reward baseline helps", "hier_pg_baseline", "hier_pg"),
        Claim("With a baseline, the global-local reward beats MLE", "hier_pg_baseline", "hier_mle"),
    ]),
    "yan8": PaperTable("Yan et al., Table 8: the published methods, as the paper quotes them", YAN, [
        Row("Google NIC", None, (66.6, 46.1, 32.9, 24.6)),
        Row("m-RNN", None, (67, 49, 35, 25)),
        Row("BRNN", None, (64.2, 45.1, 30.4, 20.3)),
        Row("MSR/CMU", None, (None, None, None, 19.0, 20.4)),
        Row("Spatial Attention", None, (71.8, 50.4, 35.7, 25.0, 23.0)),
        Row("gLSTM", None, (67.0, 49.1, 35.8, 26.4, 22.7, 81.3)),
        Row("GLA", None, (56.8, 37.2, 23.2, 14.6, 16.6, 36.2, 41.9)),
        Row("MIXER", None, (None, None, None, 29.0)),
        Row("Conv Image Caption", None, (71.1, 53.8, 39.4, 28.7, 24.4, 91.2, 52.2)),
        Row("SCA-CNN-ResNet", None, (71.9, 54.8, 41.1, 31.1, 25.0)),
        Row("Semantic Attention", None, (70.9, 53.7, 40.2, 30.4, 24.3)),
        Row("DCC", None, (64.4, None, None, None, 21.0)),
        Row("RL with G-GAN", None, (None, None, 30.5, 29.7, 22.4, 79.5, 47.5)),
        Row("RL with Embedding Reward", None, (71.3, 53.9, 40.3, 30.4, 25.1, 93.7, 52.5)),
        Row("Self-Critical (CIDEr)", None, (None, None, None, 31.9, 25.5, 106.3, 54.3)),
        Row("Hierarchical, with policy gradient", "hier_pg", GLOBAL_LOCAL),
    ], []),
    "yan_controls": PaperTable("Yan et al.'s two claims, with controls", CONTROLS, [
        Row("Global, as in the code", "control_global"),
        Row("Hierarchical, as in the code", "control_hier"),
        Row("Global, as in the paper", "control_global_linear"),
        Row("Control: another image's objects", "control_shuffled"),
        Row("Hierarchical, as in the paper", "control_hier_linear"),
        Row("Control: further MLE", "control_further_mle"),
        SAMPLED,
        Row("Control: CIDEr as the reward", "control_pg_cider"),
        Row("The paper's reward", "control_pg"),
        Row("With a matching discriminator", "control_pg_matching"),
        Row("And the previous value as baseline", "control_pg_previous"),
        Row("And MLE mixed in: tuned", "hier_pg_tuned"),
    ], [
        Claim("Hierarchical beats global, as in the code", "control_hier", "control_global"),
        Claim("Hierarchical beats global, as in the paper", "control_hier_linear", "control_global_linear"),
        Claim("An image's own objects beat another's", "control_hier_linear", "control_shuffled"),
        Claim("The second LSTM helps by itself", "control_shuffled", "control_global_linear"),
        Claim("CIDEr as the reward beats further MLE", "control_pg_cider", "control_further_mle"),
        Claim("The paper's reward beats further MLE", "control_pg", "control_further_mle"),
        Claim("The remedies help", "hier_pg_tuned", "control_pg"),
        Claim("The tuned reward beats further MLE", "hier_pg_tuned", "control_further_mle"),
        Claim("The tuned reward is more specific", "hier_pg_tuned", "control_further_mle", "self_retrieval"),
        Claim("The tuned reward is more varied", "hier_pg_tuned", "control_further_mle", "vocabulary_coverage"),
        Claim("The tuned reward is more specific than sampling", "hier_pg_tuned", SAMPLED.name, "self_retrieval"),
    ]),
    "yan_rewards": PaperTable("Yan et al.'s reward: the authors' recipe, and SigLIP as the discriminator", REWARDS, [
        Row("The start", "control_hier_linear"),
        Row("Control: the authors' MLE updates alone", "control_authors_mle"),
        Row("The authors' recipe", "hier_pg_authors"),
        Row("Control: further MLE", "control_siglip_mle"),
        Row("SigLIP as the discriminator", "hier_pg_siglip"),
    ], [
        Claim("The authors' recipe beats its start", "hier_pg_authors", "control_hier_linear"),
        Claim("The authors' recipe beats its MLE updates alone", "hier_pg_authors", "control_authors_mle"),
        Claim("SigLIP's reward beats further MLE", "hier_pg_siglip", "control_siglip_mle"),
        Claim("SigLIP's reward is more specific", "hier_pg_siglip", "control_siglip_mle", "self_retrieval"),
        Claim("SigLIP's reward says less that is unsupported", "control_siglip_mle", "hier_pg_siglip", "unsupported"),
    ]),
    "dognin1": PaperTable("Dognin et al., Table 1: attention", DOGNIN, [
        Row("Att2All, CE", "att2all_ce", (98.5,)),
        Row("Att2All, RL", "att2all_rl", (115.7,)),
        Row("Sentinel, CE", "sentinel_ce", (99.7,)),
        Row("Context-aware, CE", "context_ce", (103.3,)),
        Row("Context-aware, RL", "context_rl", (118.6,)),
    ], [
        Claim("Context-aware beats the sentinel", "context_ce", "sentinel_ce"),
        Claim("Context-aware beats Att2All, with CE", "context_ce", "att2all_ce"),
        Claim("Context-aware beats Att2All, with RL", "context_rl", "att2all_rl"),
    ], "val"),
    "dognin2": PaperTable("Dognin et al., Table 2: objectives (* is without attention)", DOGNIN, [
        Row("CE", "context_ce", (101.6, 31.2, 54.2, 26.0, 9.2)),
        Row("CIDEr-RL", "context_rl", (116.1, 35.0, 56.2, 26.9, 5.1)),
        Row("GAN 1", "gan1_scst_coatt", (97.5, 29.4, 53.2, 25.6, 11.0)),
        Row("GAN 2", "gan2_scst_coatt_cider", (111.1, 33.0, 55.5, 27.1, 7.3)),
        Row("GAN 3", "gan3_scst_joint", (97.1, 28.7, 53.0, 25.6, 11.2)),
        Row("GAN 4", "gan4_scst_joint_cider", (108.2, 32.5, 55.1, 26.7, 8.3)),
        Row("GAN 5", "gan5_gumbel_soft", (93.6, 28.2, 52.4, 25.3, 11.1)),
        Row("GAN 6", "gan6_gumbel_st", (95.4, 29.8, 53.1, 24.9, 10.1)),
        Row("GAN 7", "gan7_gumbel_st_fm", (92.1, 28.9, 52.3, 24.3, 8.6)),
        Row("G-GAN (Dai et al.; quoted)", None, (79.5, 20.7, 47.5, 22.4)),
        Row("CE*", "nonatt_ce", (87.6, 27.5, 51.6, 24.2, 9.9)),
        Row("CIDEr-RL*", "nonatt_rl", (100.4, 30.5, 53.6, 25.3, 6.8)),
        Row("GAN 1*", "gan1_scst_coatt_nonatt", (89.7, 27.6, 51.8, 24.6, 13.2)),
        Row("GAN 2*", "gan2_scst_coatt_cider_nonatt", (103.1, 31.1, 54.2, 26.1, 7.1)),
        Row("GAN 3*", "gan3_scst_joint_nonatt", (90.7, 27.7, 52.0, 24.8, 12.9)),
        Row("GAN 4*", "gan4_scst_joint_cider_nonatt", (102.7, 31.5, 54.2, 26.0, 7.7)),
    ], [
        Claim("Attention beats none", "context_ce", "nonatt_ce"),
        Claim("CIDEr-RL raises CIDEr", "context_rl", "context_ce"),
        Claim("CIDEr-RL shrinks the vocabulary", "context_ce", "context_rl", "vocabulary_coverage"),
        Claim("A reward of log D widens the vocabulary", "gan1_scst_coatt", "context_ce", "vocabulary_coverage"),
        Claim("Adding CIDEr to log D raises the score", "gan2_scst_coatt_cider", "gan1_scst_coatt"),
        Claim("Adding CIDEr to log D shrinks the vocabulary", "gan1_scst_coatt", "gan2_scst_coatt_cider",
              "vocabulary_coverage"),
        Claim("Co-attention beats Joint-Emb, on log D", "gan1_scst_coatt", "gan3_scst_joint"),
        Claim("Co-attention beats Joint-Emb, with CIDEr", "gan2_scst_coatt_cider", "gan4_scst_joint_cider"),
        Claim("SCST beats Gumbel straight-through", "gan1_scst_coatt", "gan6_gumbel_st"),
        Claim("SCST beats Gumbel soft", "gan1_scst_coatt", "gan5_gumbel_soft"),
        Claim("SCST beats Gumbel with feature matching", "gan1_scst_coatt", "gan7_gumbel_st_fm"),
        Claim("SCST has smaller gradients", "gan6_gumbel_st", "gan1_scst_coatt", "gradient_norm"),
        Claim("SCST has steadier gradients", "gan6_gumbel_st", "gan1_scst_coatt", "gradient_norm_deviation"),
        Claim("SCST has smaller gradients at the logits", "gan6_gumbel_st", "gan1_scst_coatt", "logit_gradient_norm"),
        Claim("SCST has steadier gradients at the logits", "gan6_gumbel_st", "gan1_scst_coatt",
              "logit_gradient_norm_deviation"),
        Claim("Without attention, CIDEr-RL raises CIDEr", "nonatt_rl", "nonatt_ce"),
        Claim("Without attention, CIDEr-RL shrinks the vocabulary", "nonatt_ce", "nonatt_rl", "vocabulary_coverage"),
        Claim("Without attention, log D widens the vocabulary", "gan1_scst_coatt_nonatt", "nonatt_ce",
              "vocabulary_coverage"),
        Claim("Without attention, adding CIDEr raises the score", "gan2_scst_coatt_cider_nonatt",
              "gan1_scst_coatt_nonatt"),
        Claim("Without attention, adding CIDEr shrinks the vocabulary", "gan1_scst_coatt_nonatt",
              "gan2_scst_coatt_cider_nonatt", "vocabulary_coverage"),
    ]),
}
# fmt: on

#: The papers' own tables, which are the default.
PAPERS = {"yan": ("yan4", "yan5", "yan6", "yan7", "yan8"), "dognin": ("dognin1", "dognin2")}
#: The names that stand for several tables.
GROUPS = PAPERS | {"yan_controls": ("yan_controls", "yan_rewards")}
