package measured

import (
	"bytes"
	"compress/flate"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/gorilla/websocket"

	"github.com/rankwatch/rankwatch/api"
)

// WatchPage follows the websocket of a job's page, as a browser does, until ctx
// ends. It calls see with the ranks' states each time that they arrive.
func (s *Server) WatchPage(ctx context.Context, jobID int64, see func([]api.RankState)) error {
	address := fmt.Sprintf("ws%s/jobs/%d/live", strings.TrimPrefix(s.URL, "http"), jobID)
	conn, response, err := new(websocket.Dialer).DialContext(ctx, address, http.Header{"Authorization": {"Bearer " + s.Token}})
	if err == nil {
		response.Body.Close()
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		err = conn.WriteJSON(map[string]string{"mode": "state"})
	}
	for err == nil {
		var states []api.RankState
		if states, err = readGrid(conn); err == nil {
			see(states)
		}
	}
	if ctx.Err() != nil {
		return nil
	}
	return fmt.Errorf("watch the page of job %d: %w", jobID, err)
}

// readGrid undoes web/grid's Encoder, and passes over the header.
func readGrid(conn *websocket.Conn) ([]api.RankState, error) {
	_, message, err := conn.ReadMessage()
	if err != nil {
		return nil, err
	}
	if len(message) < 4 || int(binary.LittleEndian.Uint32(message)) > len(message)-4 {
		return nil, errors.New("a message is cut short")
	}
	cells, err := io.ReadAll(flate.NewReader(bytes.NewReader(message[4+binary.LittleEndian.Uint32(message):])))
	states := make([]api.RankState, len(cells))
	for rank, cell := range cells {
		states[rank] = api.RankState(cell & 15)
	}
	return states, err
}
