FROM node:22-bookworm-slim
COPY reaper.js /
CMD ["node", "/reaper.js"]
