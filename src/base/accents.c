/* Unicode's canonical composition, for the scripts that class names are likely to be in. */
#include "base/accents.h"

#include "base/size.h"
#include "base/text.h"

/* A syllable's number is worked out from its lead, its vowel and its tail. */
enum {
    FIRST_LEAD = 0x1100,
    LEADS = 19,
    FIRST_VOWEL = 0x1161,
    VOWELS = 21,
    NO_TAIL = 0x11a7,
    TAILS = 28,
    FIRST_SYLLABLE = 0xac00,
};

/* With `mark` after it, a letter of `plain` becomes the one at the same place in `joined`. */
static const struct {
    uint32_t mark;
    const uint_least32_t *plain, *joined;
} compositions[] = {
    {0x300, U"AEIOUaeiouЕИеиÂâĂăÊêÔôƠơƯưYy", U"ÀÈÌÒÙàèìòùЀЍѐѝẦầẰằỀềỒồỜờỪừỲỳ"},
    {0x301, U"AEIOUYaeiouyCcLlNnRrSsZzΑΕΗΙΟΥΩϊαεηιϋουωГКгкÂâĂăÊêÔôƠơƯư",
     U"ÁÉÍÓÚÝáéíóúýĆćĹĺŃńŔŕŚśŹźΆΈΉΊΌΎΏΐάέήίΰόύώЃЌѓќẤấẮắẾếỐốỚớỨứ"},
    {0x302, U"AEIOUaeiouCcGgHhJjSsWwYyẠạẸẹỌọ", U"ÂÊÎÔÛâêîôûĈĉĜĝĤĥĴĵŜŝŴŵŶŷẬậỆệỘộ"},
    {0x303, U"ANOanoIiUuÂâĂăEeÊêÔôƠơƯưYy", U"ÃÑÕãñõĨĩŨũẪẫẴẵẼẽỄễỖỗỠỡỮữỸỹ"},
    {0x304, U"AaEeIiOoUu", U"ĀāĒēĪīŌōŪū"},
    {0x306, U"AaEeGgIiOoUuУИиуẠạ", U"ĂăĔĕĞğĬĭŎŏŬŭЎЙйўẶặ"},
    {0x307, U"CcEeGgIZz", U"ĊċĖėĠġİŻż"},
    {0x308, U"AEIOUaeiouyYΙΥιυЕІеі", U"ÄËÏÖÜäëïöüÿŸΪΫϊϋЁЇёї"},
    {0x309, U"AaÂâĂăEeÊêIiOoÔôƠơUuƯưYy", U"ẢảẨẩẲẳẺẻỂểỈỉỎỏỔổỞởỦủỬửỶỷ"},
    {0x30a, U"AaUu", U"ÅåŮů"},
    {0x30b, U"OoUu", U"ŐőŰű"},
    {0x30c, U"CcDdEeLlNnRrSsTtZz", U"ČčĎďĚěĽľŇňŘřŠšŤťŽž"},
    {0x31b, U"OoUu", U"ƠơƯư"},
    {0x323, U"AaEeIiOoƠơUuƯưYy", U"ẠạẸẹỊịỌọỢợỤụỰựỴỵ"},
    {0x326, U"SsTt", U"ȘșȚț"},
    {0x327, U"CcGgKkLlNnRrSsTt", U"ÇçĢģĶķĻļŅņŖŗŞşŢţ"},
    {0x328, U"AaEeIiUu", U"ĄąĘęĮįŲų"},
    {0x3099,
     U"かきくけこさしすせそたちつてとはひふへほうゝカキクケコサシスセソタチツテトハヒフヘホウワヰヱ"
     U"ヲヽ",
     U"がぎぐげござじずぜぞだぢづでどばびぶべぼゔゞガギグゲゴザジズゼゾダヂヅデドバビブベボヴヷヸヹ"
     U"ヺヾ"},
    {0x309a, U"はひふへほハヒフヘホ", U"ぱぴぷぺぽパピプペポ"},
};

/* The character that the two make, or 0. */
static uint32_t compose(uint32_t letter, uint32_t mark)
{
    uint32_t lead = letter - FIRST_LEAD, vowel = mark - FIRST_VOWEL, tail = mark - NO_TAIL;
    uint32_t syllable = letter - FIRST_SYLLABLE;
    if (lead < LEADS && vowel < VOWELS)
        return FIRST_SYLLABLE + (lead * VOWELS + vowel) * TAILS;
    if (syllable < LEADS * VOWELS * TAILS && syllable % TAILS == 0 && tail > 0 && tail < TAILS)
        return letter + tail;
    for (size_t row = 0; row < COUNT_OF(compositions); row++)
        for (size_t i = 0; compositions[row].mark == mark && compositions[row].plain[i]; i++)
            if (compositions[row].plain[i] == letter)
                return compositions[row].joined[i];
    return 0;
}

char *accents_compose(region *memory, const char *text, cnn_error *error)
{
    size_t left = strlen(text);
    char *result = region_new(memory, left + 1, 1, error); /* joining never lengthens it */
    if (!result)
        return NULL;
    char *last = result, *end = result;
    for (uint32_t letter = 0; left > 0;) {
        uint32_t next = 0;
        size_t valid = utf8_next(text, left, &next), length = MAX(valid, 1);
        uint32_t joined = valid ? compose(letter, next) : 0;
        if (joined) {
            end = utf8_put(last, joined);
        } else {
            last = memcpy(end, text, length);
            end += length;
        }
        letter = joined ? joined : valid ? next : 0;
        text += length;
        left -= length;
    }
    *end = 0;
    return result;
}
