package source

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/Masterminds/semver/v3"
	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
)

const heads, tags = "refs/heads/", "refs/tags/"

// Ref says what to follow. At most one field is set, and none stands for the remote's HEAD.
type Ref struct {
	Branch, Tag, Semver, Commit string
	// name is a tag or else a branch, as a remote base gives it.
	name string
}

// Validate refuses a ref that no repository could have.
func (r Ref) Validate() error {
	given := slices.DeleteFunc([]string{r.Branch, r.Tag, r.Semver, r.Commit}, func(text string) bool { return text == "" })
	if len(given) > 1 {
		return errors.New("it has more than one of branch, tag, semver and commit; keep one")
	}
	if r.Commit != "" && !plumbing.IsHash(r.Commit) {
		return fmt.Errorf("commit %q is not a whole hash; give all 40 digits", r.Commit)
	}
	if _, err := semver.NewConstraint(cmp.Or(r.Semver, "*")); err != nil {
		return fmt.Errorf("semver %q is not a range; write it like 1.x or \">=1.2.0 <2.0.0\"", r.Semver)
	}
	return nil
}

// tip is where a ref points.
type tip struct {
	// object is the commit, or the annotated tag that leads to it.
	object, commit plumbing.Hash
	tag            string
}

func commitTip(commit plumbing.Hash) tip { return tip{object: commit, commit: commit} }

func (r Ref) find(refs *packp.AdvRefs) (tip, error) {
	if _, isTag := refs.References[tags+strings.TrimPrefix(r.name, tags)]; isTag {
		r.Tag = r.name
	} else if r.name != "HEAD" {
		r.Branch = cmp.Or(r.name, r.Branch)
	}
	switch branch := strings.TrimPrefix(r.Branch, heads); {
	case r.Commit != "":
		return commitTip(plumbing.NewHash(r.Commit)), nil
	case r.Tag != "" || r.Semver != "":
		return r.findTag(refs)
	case branch == "" && refs.Head != nil:
		return commitTip(*refs.Head), nil
	case branch == "":
		return tip{}, actionableError("the repository has no default branch; set the branch to one of: " + joinTruncated(listRefNames(refs, heads)))
	case refs.References[heads+branch].IsZero():
		return tip{}, actionableError(fmt.Sprintf("there is no branch %q; push it, or set the branch to one of: %s", branch, joinTruncated(listRefNames(refs, heads))))
	default:
		return commitTip(refs.References[heads+branch]), nil
	}
}

func (r Ref) findTag(refs *packp.AdvRefs) (tip, error) {
	name, all := strings.TrimPrefix(r.Tag, tags), listRefNames(refs, tags)
	if slices.Reverse(all); r.Semver != "" {
		if name = findHighestVersion(all, r.Semver); name == "" {
			return tip{}, actionableError(fmt.Sprintf("no tag is a version in the range %q; push one such as v1.2.3. The repository has: %s", r.Semver, joinTruncated(all)))
		}
	}
	object := refs.References[tags+name]
	if object.IsZero() {
		return tip{}, actionableError(fmt.Sprintf("there is no tag %q; push it, or set the tag to one of: %s", name, joinTruncated(all)))
	}
	return tip{object: object, commit: cmp.Or(refs.Peeled[tags+name], object), tag: name}, nil
}

// findHighestVersion takes only whole versions, or a tag such as 20270101 would beat them all.
func findHighestVersion(names []string, within string) (name string) {
	constraint, err := semver.NewConstraint(within)
	var best *semver.Version
	for _, candidate := range names {
		version, versionErr := semver.StrictNewVersion(strings.TrimPrefix(candidate, "v"))
		if err == nil && versionErr == nil && constraint.Check(version) && (best == nil || version.GreaterThan(best)) {
			name, best = candidate, version
		}
	}
	return name
}

func listRefNames(refs *packp.AdvRefs, prefix string) (names []string) {
	for _, name := range slices.Sorted(maps.Keys(refs.References)) {
		if short, found := strings.CutPrefix(name, prefix); found {
			names = append(names, short)
		}
	}
	return names
}

func joinTruncated(names []string) string {
	return cmp.Or(strings.Join(names[:min(len(names), 8)], ", "), "none")
}
