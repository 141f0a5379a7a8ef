/* String formats. Each pattern allows the usual spellings, and nothing that the format forbids. */
#include "text/grammar/schema.h"

#include "base/numbers.h"

#define YEAR "(?!0000)\\d{4}"
#define LEAP_YEAR "(\\d\\d(0[48]|[2468][048]|[13579][26])|(0[48]|[2468][048]|[13579][26])00)"
#define DAY "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|" LEAP_YEAR "-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?"
#define ZONE "(Z|[+-]" CLOCK ")"
#define N "\\d{1,9}"
#define HOURS "T(" N "H(" N "M(" N "S)?)?|" N "M(" N "S)?|" N "S)"
#define DAYS "(" N "Y(" N "M(" N "D)?)?|" N "M(" N "D)?|" N "D)"
#define HEX "[0-9a-fA-F]"
#define UUID(version, variant)                                                                     \
    "^" HEX "{8}-" HEX "{4}-" version HEX "{3}-" variant HEX "{3}-" HEX "{12}$"
#define VERSIONED_UUID(version) UUID(version, "[89abAB]")
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GROUP HEX "{1,4}"
#define GROUPS(more) "(" GROUP "(:" GROUP "){0," #more "})?"
#define IPV6                                                                                       \
    "((" GROUP ":){7}" GROUP "|::" GROUPS(6) "|" GROUP "::" GROUPS(5) "|(" GROUP ":){2}:" GROUPS(  \
        4) "|(" GROUP ":){3}:" GROUPS(3) "|(" GROUP                                                \
                                         ":){4}:" GROUPS(2) "|(" GROUP ":){5}:" GROUPS(            \
                                             1) "|(" GROUP ":){6}:" GROUPS(0) "|(" GROUP ":){7}:)"
#define LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define HOST LABEL "(\\." LABEL "){0,2}"
#define DOMAIN "([a-zA-Z0-9]+(-+[a-zA-Z0-9]+)*\\.)+[a-zA-Z]{2,}"
#define MAILBOX "[\\w+'%-]+(\\.[\\w+'%-]+)*@" DOMAIN
#define URI_CHARACTER(more) "([\\w.~!$&'()*+,;=" more "-]|%" HEX HEX ")"
#define SEGMENT URI_CHARACTER(":@")
#define AUTHORITY                                                                                  \
    "//(" URI_CHARACTER(":") "*@)?([\\w.~-]*|\\[" IPV6 "\\])(:\\d{1,5})?(/" SEGMENT "*)*"
#define QUERY "(\\?" URI_CHARACTER(":@/?") "*)?(#" URI_CHARACTER(":@/?") "*)?"
#define URI "[a-zA-Z][a-zA-Z0-9+.-]*:(" AUTHORITY "|/?" SEGMENT "+(/" SEGMENT "*)*)" QUERY
#define RELATIVE_URI "(" AUTHORITY "|/?(" URI_CHARACTER("@") "+(/" SEGMENT "*)*)?)" QUERY
#define BASE64(more) "[A-Za-z0-9" more "]"

static const struct {
    const char *name, *pattern;
} FORMATS[] = {
    {"date-time", "^" DATE "T" TIME ZONE "$"},
    {"date", "^" DATE "$"},
    {"time", "^" TIME ZONE "$"},
    {"duration", "^P(" DAYS "(" HOURS ")?|" HOURS "|" N "W)$"},
    {"uuid", UUID(HEX, HEX)},
    {"uuid1", VERSIONED_UUID("1")},
    {"uuid3", VERSIONED_UUID("3")},
    {"uuid4", VERSIONED_UUID("4")},
    {"uuid5", VERSIONED_UUID("5")},
    {"uuid7", VERSIONED_UUID("7")},
    {"email", "^" MAILBOX "$"},
    {"hostname", "^(" HOST "|[a-zA-Z0-9]{1,30}(\\.[a-zA-Z0-9]{1,30}){3,7})$"},
    {"ipv4", "^" IPV4 "$"},
    {"ipv6", "^" IPV6 "$"},
    {"ipvanyaddress", "^(" IPV4 "|" IPV6 ")$"},
    {"uri", "^" URI "$"},
    {"uri-reference", "^(" URI "|" RELATIVE_URI ")$"},
    {"json-pointer", "^(/([^/~]|~[01])*)*$"},
    {"base64", "^(" BASE64("+/") "{4})*(" BASE64("+/") "{2}==|" BASE64("+/") "{3}=)?$"},
    {"binary", ""},
    {"password", ""},
    {"path", ""},
    {"file-path", ""},
    {"directory-path", ""},
};

const char *format_pattern(const char *name) {
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (strcmp(name, FORMATS[i].name) == 0) return FORMATS[i].pattern;
    return NULL;
}
