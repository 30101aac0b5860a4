package source

import (
	"context"
	"io"
	"maps"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/go-git/go-git/v5/plumbing"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/capability"
	"github.com/go-git/go-git/v5/plumbing/protocol/packp/sideband"
	"github.com/go-git/go-git/v5/plumbing/transport"
)

// Azure DevOps serves only clients that have multi_ack, which go-git hides by default.
func init() { transport.UnsupportedCapabilities = []capability.Capability{capability.ThinPack} }

// remote is one exchange with a server. Going through go-git's transport rather
// than its Fetch lets a fetch reuse the poll's listing, and ask for a thin pack,
// without which a server sends every file of a shallow commit again.
type remote struct {
	ctx     context.Context //nolint:containedctx // It ends with the exchange.
	address *url.URL
	login   *authenticator
	session session
	refs    *packp.AdvRefs
	// spent is whether the session has served its one fetch.
	spent bool
	// idleTimer ends the exchange unless it is reset within idleTimeout.
	idleTimer   *time.Timer
	idleTimeout time.Duration
}

func (r *remote) connect() error {
	r.closeSession()
	r.idleTimer.Reset(r.idleTimeout)
	session, err := r.login.open(r.ctx, r.address)
	if err == nil {
		r.session, r.spent = session, false
		r.refs, err = session.AdvertisedReferencesContext(r.ctx)
	}
	return err
}

func (r *remote) closeSession() {
	if r.session != nil {
		_ = r.session.Close()
		r.session = nil
	}
}

// buildUploadRequest asks for one commit with no history, where the server allows that.
func (r *remote) buildUploadRequest(t tip, base plumbing.Hash) (*packp.UploadPackRequest, error) {
	offers := r.refs.Capabilities
	request := packp.NewUploadPackRequestFromCapabilities(offers)
	request.Wants = []plumbing.Hash{t.object}
	all := slices.Collect(maps.Values(r.refs.References))
	if r.refs.Head != nil {
		all = append(all, *r.refs.Head)
	}
	if r.address.Scheme == "ssh" && !slices.Contains(all, t.object) && !offers.Supports(capability.AllowReachableSHA1InWant) {
		// Such a server gives out only what its refs point at, with all that leads there.
		request.Wants = all
		return request, nil
	}
	if !offers.Supports(capability.Shallow) {
		return request, nil
	}
	request.Depth = packp.DepthCommits(1)
	if err := request.Capabilities.Set(capability.Shallow); err != nil || base.IsZero() || base == t.object {
		return request, err
	}
	request.Haves, request.Shallows = []plumbing.Hash{base}, []plumbing.Hash{base}
	return request, request.Capabilities.Set(capability.ThinPack)
}

// fetch brings a commit, and any tag that leads to it, into the cache. base, unless zero, is a commit there to build on.
func (r *remote) fetch(t tip, base plumbing.Hash, into *cache, limit int64) error {
	if r.spent {
		if err := r.connect(); err != nil {
			return err
		}
	}
	request, err := r.buildUploadRequest(t, base)
	if err != nil {
		return err
	}
	r.spent = true
	r.idleTimer.Reset(r.idleTimeout)
	response, err := r.session.UploadPack(r.ctx, request)
	if err != nil && strings.Contains(err.Error(), "not our ref") {
		return newMissingCommitError(t.commit)
	} else if err != nil {
		return err
	}
	defer response.Close()

	metered := &limitedPackReader{Reader: response, remote: r, left: limit}
	var pack io.Reader = metered
	if request.Capabilities.Supports(capability.Sideband64k) {
		pack = sideband.NewDemuxer(sideband.Sideband64k, pack)
	} else if request.Capabilities.Supports(capability.Sideband) {
		pack = sideband.NewDemuxer(sideband.Sideband, pack)
	}
	err = into.addPack(t.commit, pack, len(request.Haves) > 0)
	if metered.left < 0 {
		return errTooLarge
	}
	return err
}

// limitedPackReader limits a download, and shows that the server is not silent.
type limitedPackReader struct {
	io.Reader
	remote *remote
	left   int64
}

func (m *limitedPackReader) Read(p []byte) (int, error) {
	m.remote.idleTimer.Reset(m.remote.idleTimeout)
	n, err := m.Reader.Read(p)
	// The time that indexing takes is not the server's.
	m.remote.idleTimer.Stop()
	m.left -= int64(n)
	if m.left < 0 {
		return 0, errTooLarge
	}
	return n, err
}
