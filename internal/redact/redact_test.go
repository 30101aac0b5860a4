package redact_test

import (
	"encoding/base64"
	"encoding/hex"
	"encoding/json"
	"net/url"
	"strconv"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/trueup-dev/trueup/internal/redact"
)

func TestClean(t *testing.T) {
	var secrets redact.Secrets
	secrets.Add("hunter2")
	secrets.Add("bGluZTEKbGluZTI=")
	for message, want := range map[string]string{
		"bad value hunter2 (aHVudGVyMg)":                            "bad value ***",
		`got "line1\nline2"`:                                        `got ***`,
		"expected string, got &value.valueUnstructured{Value:1234}": "expected string, got ***",
		`missing name in {"stringData":{"pw":"x"}}`:                 "missing name in ***",
		`bad map[string]interface {}{"pw":"x"}`:                     "bad ***",
		"bytes: [112 119 61]":                                       "bytes: ***",
		"in kind: Secret\nstringData:\n  pw: x":                     "in kind: Secret***",
		"get https://bot:p%40ss@git.example.com/a: timeout":         "get https://***@git.example.com/a: timeout",
		"must match [a-z]{1,3}\r\n\x1b[2J":                          `must match [a-z]{1,3} \x1b[2J`,
	} {
		if got := secrets.Clean(message); got != want {
			t.Errorf("%q gives %q, want %q", message, got, want)
		}
	}
}

func TestCleanMasksEachFormOfARandomValue(t *testing.T) {
	encodeJSON := func(value string) string {
		text, _ := json.Marshal(value) //nolint:errchkjson // A string always encodes.
		return string(text)
	}
	forms := []func(string) string{
		func(value string) string { return value },
		func(value string) string { return strings.ReplaceAll(value, "\n", "\n    ") },
		func(value string) string { return strconv.Quote(strconv.Quote(value)) },
		func(value string) string { return base64.StdEncoding.EncodeToString([]byte(value)) },
		func(value string) string { return hex.EncodeToString([]byte(value)) },
		strings.ToUpper, strconv.Quote, strconv.QuoteToASCII, url.QueryEscape, encodeJSON,
	}
	rapid.Check(t, func(t *rapid.T) {
		value := rapid.StringMatching(`[!-~é漢🔑]([!-~é漢🔑 \n]{0,30}[!-~é漢🔑])?`).Draw(t, "value")
		surrounding := rapid.StringMatching(`[a-z'(=]{0,3}`)
		quoted := surrounding.Draw(t, "before") + rapid.SampledFrom(forms).Draw(t, "form")(value) + surrounding.Draw(t, "after")
		var secrets redact.Secrets
		secrets.Add(value)
		if actual := secrets.Clean(quoted); actual != redact.Mask {
			t.Fatalf("%q gives %q", quoted, actual)
		}
	})
}

func TestCleanKeepsTheRestOfAMessage(t *testing.T) {
	for _, c := range []struct {
		secrets                  redact.Secrets
		value, message, expected string
	}{
		{redact.Secrets{}, "k9$Qz!7x#Lm@2v%Rt", `webhook "policy" denied k9$Qz!7x#Lm@2v%Rt as weak`, `webhook "policy" denied *** as weak`},
		{redact.Secrets{}, "Tr0ub4dor&3", "begins with Tr0u... and is weak", "begins with *** and is weak"},
		{redact.Secrets{}, "Tr0ub4dor&3", "Basic " + base64.StdEncoding.EncodeToString([]byte("me:Tr0ub4dor&3!")) + " is weak", "Basic *** is weak"},
		{redact.Secrets{Delimited: true}, "app", "apps/web has no key app", "apps/web has no key ***"},
	} {
		if c.secrets.Add(c.value); c.secrets.Clean(c.message) != c.expected {
			t.Errorf("%q gives %q, expected %q", c.message, c.secrets.Clean(c.message), c.expected)
		}
	}
	if actual := (&redact.Secrets{Incomplete: true}).Clean("the old value was hunter2"); strings.Contains(actual, "hunter2") {
		t.Errorf("a message about unknown values gives %q", actual)
	}
}

func TestShortenKeepsTextValidAndWithinItsLimit(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text, limit := rapid.String().Draw(t, "text"), rapid.IntRange(8, 40).Draw(t, "limit")
		if got := redact.Truncate(text, limit); len(got) > limit || !utf8.ValidString(got) || len(text) <= limit && got != text {
			t.Fatalf("got %q", got)
		}
	})
}
