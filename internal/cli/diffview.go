package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"

	linediff "github.com/go-git/go-git/v5/utils/diff"
	"github.com/sergi/go-diff/diffmatchpatch"

	"github.com/trueup-dev/trueup/internal/drift"
	"github.com/trueup-dev/trueup/internal/redact"
	"github.com/trueup-dev/trueup/internal/report"
)

// plannedActions are in the order of the summary. The signs colour the lines of a diff block in Markdown too.
var plannedActions = []struct {
	deed          plannedAction
	sign, summary string
	tone          style
}{
	{toCreate, "+", "to create", green},
	{toUpdate, "~", "to update", yellow},
	{toReplace, "!", "to replace", red},
	{toAdopt, "~", "to adopt", yellow},
	{toRepair, "~", "to repair", yellow},
	{toDelete, "-", "to delete", red},
	{toRelease, "~", "to release", yellow},
	{held, "!", "held", red},
	{conflict, "!", "in conflict", red},
	{unchanged, "=", "with drift that stays", plain},
}

func (p prediction) print(out printer) {
	for _, s := range p.Syncs {
		s.print(out)
		out.printBlankLine()
	}
	out.printParagraph(bold, 0, p.summary())
}

func (p prediction) summary() string {
	counts, failures := map[plannedAction]int{}, 0
	for _, s := range p.Syncs {
		failures += len(s.Errors)
		if s.Held != "" {
			counts[held]++
		}
		for _, o := range s.Objects {
			counts[o.Action]++
		}
	}
	var parts, revisions []string
	if p.exitCode() == 0 {
		parts = append(parts, "nothing to change")
	}
	for _, d := range plannedActions {
		if counts[d.deed] > 0 {
			parts = append(parts, fmt.Sprint(counts[d.deed], " ", d.summary))
		}
	}
	if failures > 0 {
		parts = append(parts, report.FormatCount(failures, "error"))
	}
	for _, name := range slices.Sorted(maps.Keys(p.Revisions)) {
		revisions = append(revisions, report.AbbreviateRevision(p.Revisions[name]))
	}
	return fmt.Sprintf("For %s: %s.", strings.Join(revisions, " and "), strings.Join(parts, ", "))
}

func (s syncPrediction) print(out printer) {
	title := fmt.Sprintf("sync %s (%s)", s.Sync, cmp.Or(s.Path, "strays"))
	if s.Paused != "" {
		title += ", which waits, as " + s.Paused
	}
	out.printParagraph(bold, 0, title)
	for _, problem := range s.Errors {
		out.printParagraph(red, 0, "! error: "+problem)
	}
	if s.Held != "" {
		out.printParagraph(red, 0, "! hold: "+s.Held)
	}
	for _, d := range plannedActions {
		for _, o := range s.Objects {
			if o.Action == d.deed {
				out.printParagraph(d.tone, 0, fmt.Sprintf("%s %s %s", d.sign, o.Action, o.Object))
				o.printDetails(out)
			}
		}
	}
}

const detailIndent = 4

func (o objectPrediction) printDetails(out printer) {
	if o.Reason != "" {
		out.printParagraph(plain, detailIndent, o.Reason)
	}
	if o.Paused != "" {
		out.printParagraph(yellow, detailIndent, "this waits, as "+o.Paused)
	}
	for _, change := range o.Git {
		change.print(out)
	}
	for _, d := range o.Drift {
		if d.Type == drift.Deleted {
			out.printParagraph(plain, detailIndent, "drift: it was deleted")
		} else {
			out.printParagraph(plain, detailIndent, fmt.Sprintf("drift: %s: %s; %s (%s)", d.Field, d.Cause, d.Consequence, d.Rule))
		}
	}
}

func (c gitChange) print(out printer) {
	var from, to string
	isText := json.Unmarshal(c.From, &from) == nil && json.Unmarshal(c.To, &to) == nil
	switch lead := "git: " + c.Field + ": "; {
	case isText && strings.Contains(strings.TrimSpace(from+to), "\n"):
		out.printParagraph(plain, detailIndent, lead)
		printLines(out, from, to)
	case c.From != nil && string(c.From) != string(c.To):
		out.printParagraph(plain, detailIndent, lead+abbreviateValue(c.From)+" -> "+abbreviateValue(c.To))
	case c.To != nil && c.From == nil:
		out.printParagraph(plain, detailIndent, lead+map[drift.Type]string{drift.Added: "added as ", drift.Changed: "changed to "}[c.Type]+abbreviateValue(c.To))
	default:
		out.printParagraph(plain, detailIndent, lead+string(c.Type))
	}
}

// printLines shows the lines that differ in a text such as a configuration file.
func printLines(out printer, from, to string) {
	const maxLines, maxLineLength = 40, 200
	count := 0
	for _, chunk := range linediff.Do(from, to) {
		sign, t := "+ ", green
		if chunk.Type == diffmatchpatch.DiffEqual {
			continue
		} else if chunk.Type == diffmatchpatch.DiffDelete {
			sign, t = "- ", red
		}
		for line := range strings.Lines(chunk.Text) {
			if count++; count <= maxLines {
				out.printVerbatim(t, detailIndent+2, sign+redact.Truncate(strings.TrimSuffix(line, "\n"), maxLineLength))
			}
		}
	}
	if count > maxLines {
		out.printParagraph(faint, detailIndent+2, fmt.Sprintf("and %d more lines", count-maxLines))
	}
}

var backticks = regexp.MustCompile("`{3,}")

// printMarkdown puts all that comes from Git or the cluster in a code block that nothing in it can end.
func (p prediction) printMarkdown(out io.Writer) {
	// GitHub refuses a comment of more than 65,536 characters.
	const longest = 60_000
	fmt.Fprintf(out, "**Trueup:** %s\n", p.summary())
	if len(p.Syncs) == 0 {
		return
	}
	var all strings.Builder
	for _, s := range p.Syncs {
		s.print(printer{Writer: &all})
		all.WriteString("\n")
	}
	text, rest := strings.TrimSuffix(all.String(), "\n"), ""
	if len(text) > longest {
		cut := strings.LastIndex(text[:longest], "\n") + 1
		text, rest = text[:cut], fmt.Sprintf("\n%d more lines are left out; `trueup diff` prints them all.\n", strings.Count(text[cut:], "\n"))
	}
	fence := "```"
	for _, run := range backticks.FindAllString(text, -1) {
		fence = max(fence, run+"`")
	}
	fmt.Fprintf(out, "\n%sdiff\n%s%s\n%s", fence, text, fence, rest)
}
