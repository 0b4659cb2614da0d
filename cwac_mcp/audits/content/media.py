"""Evaluates captions, transcripts, autoplaying sound, and motion that cannot be paused."""

from collections.abc import Iterator

from cwac_mcp.audits.content.facts import ContentFacts
from cwac_mcp.audits.evidence import PendingFinding, compile_words

MOTION_SECONDS = 5
SOUND_SECONDS = 3
PAUSE_WORDS = compile_words(
    r"(btn|button|icon)?((auto|re)?play(pause|back|er|ing)?|pause[dr]?|stop(pen)?)(btn|button|icon)?"
    r"|freeze|animations?|motion|anhalten|pausieren|arrêt(er)?|pausar?|hide"
)
MUTE_WORDS = compile_words(r"(btn|button|icon)?((un)?mute|sounds?|volume|audio)(btn|button|icon)?")
ALTERNATIVE_WORDS = compile_words(
    r"transcript(s|ions?)?|caption(s|ed|ing)?|subtitle[sd]?|text (version|alternative)s?|same information"
)
OFFSET_PROPERTIES = {"transform", "translate", "left", "right", "top", "marginLeft", "marginTop"}
MOTION_PROPERTIES = OFFSET_PROPERTIES | {"opacity", "visibility"}
LARGE_AREA = 150 * 150
PAUSE_QUESTION = "Is there a way to pause, stop or hide this, or is the movement essential?"


def evaluate_players(page: ContentFacts) -> Iterator[PendingFinding]:
    has_pause_control = any(map(PAUSE_WORDS.search, page["controls"]))
    for player in page["players"]:
        ref, is_video = player["ref"], player["kind"] == "video"
        is_audible = player["sound"] and not player["muted"]
        if player["autoplay"] and not (player["controls"] and player["shown"]) and not has_pause_control:
            if is_audible and player["seconds"] > SOUND_SECONDS and not any(map(MUTE_WORDS.search, page["controls"])):
                message = "It plays sound by itself, with no control"
                yield PendingFinding("autoplay-no-control", ref, message, resolved_rule_id="no-autoplay-audio")
            elif is_video and player["shown"] and player["seconds"] > MOTION_SECONDS and page["blocks"]:
                yield PendingFinding("motion-no-pause", ref, "The video plays by itself, and nothing pauses it")
        if not player["shown"] or (player["autoplay"] and player["muted"] and not player["controls"]):
            continue
        has_alternative = ALTERNATIVE_WORDS.search(player["around"])
        if is_video and player["sound"]:
            if not has_alternative and not {"captions", "subtitles"} & set(player["tracks"]):
                message = "The video has sound, and no captions track"
                yield PendingFinding("video-captions-missing", ref, message, resolved_rule_id="video-caption")
            if "descriptions" not in player["tracks"]:
                question = "Does the sound track, or a described version, tell all that the pictures show?"
                message = "The video has no descriptions track"
                yield PendingFinding("video-description-missing", ref, message, question=question)
        elif not has_alternative and (not is_video or player["sound"] is False):
            question = "Does the page give in text all that this recording holds?"
            message = "No transcript is mentioned near the recording"
            yield PendingFinding("media-transcript-missing", ref, message, question=question)


def evaluate_motion(page: ContentFacts) -> Iterator[PendingFinding]:
    if any(map(PAUSE_WORDS.search, page["controls"])):
        return
    for ref in page["carousels"]:
        message = "It is set to play by itself, and no control pauses it"
        yield PendingFinding("motion-no-pause", ref, message, question=PAUSE_QUESTION)
    has_review = False
    for animation in {each["ref"]: each for each in page["animations"]}.values():
        if not (properties := sorted(MOTION_PROPERTIES.intersection(animation["properties"]))):
            continue
        evidence = {"text": animation["text"], "properties": properties}
        if len(animation["text"].split()) > 2:
            message = "The text moves or blinks for ever, and nothing pauses it"
            yield PendingFinding("motion-no-pause", animation["ref"], message, evidence)
        elif animation["width"] * animation["height"] >= LARGE_AREA and not has_review:
            has_review = True
            message = "It is animated for ever"
            yield PendingFinding("motion-no-pause", animation["ref"], message, evidence, PAUSE_QUESTION)
    lasting_updates = [each for each in page["updates"] if each["count"] > 2 and each["lastMs"] > MOTION_SECONDS * 1000]
    # With nothing else on the page, there is nothing to be distracted from. Any control might be the one that stops it.
    if len(page["blocks"]) > 1:
        for update in lasting_updates[: 1 if page["controls"] else None]:
            message = f"The text was still changing after {MOTION_SECONDS} seconds"
            question = PAUSE_QUESTION if page["controls"] else None
            yield PendingFinding("motion-no-pause", update["ref"], message, question=question)
